package system

import "testing"

func TestTheInnermostMountDecides(t *testing.T) {
	const table = `/dev/vda / ext4 rw 0 0
server:/home /home/a\040b nfs4 rw 0 0
tmpfs /home/a\040b/local tmpfs rw 0 0
C:\134 /mnt/c 9p rw 0 0
/dev/vdb /mnt/c2 xfs rw 0 0
share /mnt/vm virtiofs rw 0 0
//host/share /mnt/smb cifs rw 0 0
`
	for path, unsafe := range map[string]bool{
		"/srv": false, "/home/a b": true, "/home/a b/x": true, "/home/a b/local/x": false,
		"/mnt/c/x": true, "/mnt/c2": false, "/mnt/vm": true, "/mnt/smb/y": true,
	} {
		if mount := mountIn(table, path); mount.Unsafe() != unsafe {
			t.Errorf("%s is on %+v; want unsafe = %v", path, mount, unsafe)
		}
	}
}
