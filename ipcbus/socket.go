package ipcbus

import (
	"context"
	"net"
)

// maxAddress is the longest path that a socket address holds on every system.
const maxAddress = 103

func listenAt(address string) (*net.UnixListener, error) {
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
}

func dialAt(ctx context.Context, address string) (*net.UnixConn, error) {
	return new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: address})
}
