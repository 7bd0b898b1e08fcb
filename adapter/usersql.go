package adapter

import (
	"context"
	"encoding/json"

	"github.com/mattn/go-sqlite3"

	"github.com/hostd/hostd/internal/protocol"
)

func (tx *Tx) runSQL(context.Context, *protocol.Op) (json.RawMessage, error) {
	return nil, protocol.Errorf(protocol.Invalid, "this build cannot run the sql op")
}

// Hook prepares a connection that runs users' SQL.
type Hook func(*sqlite3.SQLiteConn) error

// ConnectSQL opens a connection for users' SQL.
func (f *File) ConnectSQL(Hook) (*Conn, error) { return f.Connect() }
