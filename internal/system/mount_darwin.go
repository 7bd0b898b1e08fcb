package system

import "golang.org/x/sys/unix"

// MountOf finds the mount that holds an absolute, resolved path.
func MountOf(path string) Mount {
	var st unix.Statfs_t
	if unix.Statfs(path, &st) != nil {
		return Mount{}
	}
	return Mount{unix.ByteSliceToString(st.Mntonname[:]), unix.ByteSliceToString(st.Fstypename[:])}
}
