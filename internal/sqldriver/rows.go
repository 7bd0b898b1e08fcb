package sqldriver

import (
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
	"slices"

	"github.com/hostd/hostd/adapter"
)

type streamed struct {
	adapter.Rows
	script    script
	statement *adapter.Statement
}

func (r *streamed) Next(dest []driver.Value) error {
	err := r.Rows.Next(dest)
	if errors.Is(err, io.EOF) {
		return err
	}
	return r.script.check(err)
}

func (r *streamed) Close() error {
	defer r.release()
	return r.Rows.Close()
}

func (r *streamed) release() {
	r.statement.Release()
	r.script.conn.noticeRollback()
	r.script.done()
}

// buffered is the whole result of a write.
type buffered struct {
	columns []string
	types   []columnType
	rows    [][]driver.Value
}

type columnType struct {
	name                      string
	scan                      reflect.Type
	nullable, nullableIsKnown bool
}

func (b *buffered) fill(rows adapter.Rows) error {
	*b = buffered{columns: rows.Columns()}
	for i := range b.columns {
		t := columnType{name: rows.ColumnTypeDatabaseTypeName(i), scan: rows.ColumnTypeScanType(i)}
		t.nullable, t.nullableIsKnown = rows.ColumnTypeNullable(i)
		b.types = append(b.types, t)
	}
	return rows.Each(func(row []driver.Value) error {
		b.rows = append(b.rows, slices.Clone(row))
		return nil
	})
}

func (b *buffered) Columns() []string                       { return b.columns }
func (b *buffered) ColumnTypeDatabaseTypeName(i int) string { return b.types[i].name }
func (b *buffered) ColumnTypeScanType(i int) reflect.Type   { return b.types[i].scan }
func (b *buffered) Close() error                            { return nil }

func (b *buffered) ColumnTypeNullable(i int) (nullable, ok bool) {
	return b.types[i].nullable, b.types[i].nullableIsKnown
}

func (b *buffered) Next(dest []driver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(dest, b.rows[0])
	b.rows = b.rows[1:]
	return nil
}
