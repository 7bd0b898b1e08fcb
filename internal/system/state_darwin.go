package system

// StateOf returns the state of the file at path. It leaves Born out: on macOS
// programs set it, and APFS gives no inode twice.
func StateOf(path string) FileState { return stateByStat(path) }
