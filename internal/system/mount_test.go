package system

import "testing"

func TestCloudDrivesAndSharesAreRemoteButLocalFUSEIsNot(t *testing.T) {
	for kind, remote := range map[string]bool{
		"fuse.rclone": true, "fuse.s3fs": true, "fuse.gcsfuse": true, "fuse.gvfsd-fuse": true, "fuse.vmhgfs-fuse": true,
		"vmhgfs": true, "prl_fs": true, "fuse.prl_fsd": true, "drvfs": true, "fuse.blobfuse2": true, "fuse.pCloud.fs": true,
		"ext4": false, "apfs": false, "tmpfs": false, "overlay": false, "fuseblk": false, "fuse.gocryptfs": false, "fuse.fuse-overlayfs": false,
	} {
		if got := (Mount{Type: kind}).Remote(); got != remote {
			t.Errorf("%s: remote = %v", kind, got)
		}
	}
}
