package sqlite

/*
// go-sqlite3 compiles this in, and has no call for it.
int sqlite3_db_config(void *db, int op, ...);

static int skip_closing_checkpoint(void *db) {
	const int no_ckpt_on_close = 1006;
	return sqlite3_db_config(db, no_ckpt_on_close, 1, (int *)0);
}
*/
import "C"

import (
	"fmt"
	"reflect"
)

var modeSettings = [...]string{
	QueryOnly:    "mode=rw&_query_only=1",
	ReadWrite:    "mode=rw&_sync=FULL",
	Create:       "mode=rwc&_sync=FULL",
	Exclusive:    "mode=rw&_sync=FULL&_locking_mode=EXCLUSIVE",
	NoCheckpoint: "mode=ro",
	Guest:        "mode=ro&readonly_shm=1",
	WithoutWAL:   "mode=ro&immutable=1",
	WithoutShm:   "mode=ro&vfs=unix-none&_locking_mode=EXCLUSIVE",
}

// SkipClosingCheckpoint rests on the driver keeping SQLite's handle in its field db.
func (c mattnConn) SkipClosingCheckpoint() error {
	handle := reflect.ValueOf(c.db).Elem().FieldByName("db").UnsafePointer()
	if code := C.skip_closing_checkpoint(handle); code != 0 {
		return fmt.Errorf("SQLite refused to skip the closing checkpoint, with code %d", code)
	}
	return nil
}
