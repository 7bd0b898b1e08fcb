package wire

import (
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// FastCodec is a type that crosses the bus with every commit, and so avoids the
// library's reflection: BenchmarkFastCodec shows the gain. It writes and reads
// its commonest form itself, as the same msgpack. AppendFast leaves any other to
// the library by returning false. Test each one with wiretest.Check.
type FastCodec interface {
	AppendFast(dst Writer) (Writer, bool)
	ReadFast(*Reader)
}

// Writer is msgpack under construction.
type Writer []byte

// Map starts a map of fewer than 16 pairs.
func (w Writer) Map(n int) Writer { return append(w, msgpcode.FixedMapLow|byte(n)) }

// List starts a list.
func (w Writer) List(n int) Writer { return w.length(msgpcode.Array32, n) }

// Key adds a map's key, of fewer than 32 bytes.
func (w Writer) Key(key string) Writer {
	return append(append(w, msgpcode.FixedStrLow|byte(len(key))), key...)
}

// Text, Bytes, Int and Bool each add a key and its value.
func (w Writer) Text(key, text string) Writer {
	return append(w.Key(key).length(msgpcode.Str32, len(text)), text...)
}

func (w Writer) Bytes(key string, data []byte) Writer {
	return append(w.Key(key).length(msgpcode.Bin32, len(data)), data...)
}

func (w Writer) Int(key string, n int64) Writer {
	return binary.BigEndian.AppendUint64(append(w.Key(key), msgpcode.Int64), uint64(n))
}

func (w Writer) Bool(key string, value bool) Writer {
	if value {
		return append(w.Key(key), msgpcode.True)
	}
	return append(w.Key(key), msgpcode.False)
}

func (w Writer) length(code byte, n int) Writer {
	return binary.BigEndian.AppendUint32(append(w, code), uint32(n))
}

// Reader reads just what a Writer writes, in the same order. At anything else
// it returns zero values from then on, and Decode turns to the library.
type Reader struct {
	data   []byte
	failed bool
}

func (r *Reader) take(n int) []byte {
	if r.failed = r.failed || n > len(r.data); r.failed {
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// after returns the n bytes that follow code.
func (r *Reader) after(code byte, n int) []byte {
	if taken := r.take(1 + n); taken != nil && taken[0] == code {
		return taken[1:]
	}
	r.failed = true
	return make([]byte, n)
}

func (r *Reader) length(code byte) int { return int(binary.BigEndian.Uint32(r.after(code, 4))) }

// Map expects a map of n pairs.
func (r *Reader) Map(n int) { r.after(msgpcode.FixedMapLow|byte(n), 0) }

// List returns the length of a list whose items have at least itemSize bytes each.
func (r *Reader) List(itemSize int) int {
	n := r.length(msgpcode.Array32)
	if r.failed = r.failed || n > min(len(r.data)/itemSize, maxItems); r.failed {
		return 0
	}
	return n
}

// Key expects a map's key.
func (r *Reader) Key(key string) *Reader {
	r.failed = string(r.after(msgpcode.FixedStrLow|byte(len(key)), len(key))) != key || r.failed
	return r
}

// Text, Bytes, Int and Bool each read a key and its value. Bytes are part of the input, and nil if empty.
func (r *Reader) Text(key string) string { return string(r.take(r.Key(key).length(msgpcode.Str32))) }

func (r *Reader) Bytes(key string) []byte {
	if n := r.Key(key).length(msgpcode.Bin32); n > 0 {
		return r.take(n)
	}
	return nil
}

func (r *Reader) Int(key string) int64 {
	return int64(binary.BigEndian.Uint64(r.Key(key).after(msgpcode.Int64, 8)))
}

func (r *Reader) Bool(key string) bool {
	code := r.Key(key).take(1)
	r.failed = r.failed || code[0] != msgpcode.True && code[0] != msgpcode.False
	return !r.failed && code[0] == msgpcode.True
}
