// Package wire encodes and decodes the msgpack that crosses the bus.
//
// Input comes from other processes, perhaps of other builds. [Decode] checks its
// lengths and depth first, and answers anything malformed with an error, never a
// panic. It ignores fields that it does not know, so that later builds can add
// some. The commonest messages skip reflection: see [FastCodec].
package wire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	maxDepth = 16
	// maxItems bounds the list items of one value, each of which may decode
	// into a struct far larger than its one byte.
	maxItems = 1<<20 + 1024
)

var errMalformed = errors.New("malformed msgpack")

// Append appends the encoding of value, which is one of hostd's own types.
func Append[T any](dst []byte, value *T) []byte {
	if fast, ok := any(value).(FastCodec); ok {
		if data, ok := fast.AppendFast(dst); ok {
			return data
		}
	}
	buf := bytes.NewBuffer(dst)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(buf)
	enc.UseCompactInts(true)
	if err := enc.Encode(value); err != nil {
		panic(fmt.Sprintf("wire: %T cannot be encoded: %v", value, err))
	}
	return buf.Bytes()
}

// Decode checks data and decodes it into a fresh value, which may share its bytes.
func Decode[T any](data []byte) (value *T, err error) {
	value = new(T)
	if fast, ok := any(value).(FastCodec); ok {
		in := Reader{data: data}
		if fast.ReadFast(&in); !in.failed && len(in.data) == 0 {
			return value, nil
		}
	}
	if err := check(data); err != nil {
		return nil, err
	}
	defer func() { // msgpack panics on some small, well-formed inputs
		if r := recover(); r != nil {
			value, err = nil, fmt.Errorf("%w: %v", errMalformed, r)
		}
	}()
	value = new(T)
	if err := msgpack.Unmarshal(data, value); err != nil {
		return nil, err
	}
	return value, nil
}

// check verifies that data is one whole value, that no length in it claims
// more than is there, and that it is shallow. The decoder allocates and
// recurses as lengths tell it to, and running out of either is fatal.
func check(data []byte) error {
	var remaining [maxDepth]int // values still to come at each level
	remaining[0] = 1
	items := 0
	for depth := 0; depth >= 0; {
		if remaining[depth] == 0 {
			depth--
			continue
		}
		remaining[depth]--
		size, children, list := measure(data)
		if size < 0 || size > len(data) || children > len(data) {
			return errMalformed
		}
		data = data[size:]
		if list {
			items += children
		}
		if children > 0 {
			if depth++; depth == maxDepth || items > maxItems {
				return errMalformed
			}
			remaining[depth] = children
		}
	}
	if len(data) > 0 {
		return errMalformed
	}
	return nil
}

// measure returns the size of the first value without its children, or -1 for
// one that is cut off or an extension, which the bus does not use.
func measure(data []byte) (size, children int, list bool) {
	if len(data) == 0 {
		return -1, 0, false
	}
	length := func(width int) int {
		n := 0
		for _, b := range data[1:min(1+width, len(data))] {
			n = n<<8 | int(b)
		}
		return n
	}
	switch code := data[0]; {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
		return 1, 0, false
	case msgpcode.IsFixedString(code):
		return 1 + int(code&msgpcode.FixedStrMask), 0, false
	case msgpcode.IsFixedMap(code):
		return 1, 2 * int(code&msgpcode.FixedMapMask), false
	case msgpcode.IsFixedArray(code):
		return 1, int(code & msgpcode.FixedArrayMask), true
	case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
		return 1 + 1<<((code-msgpcode.Uint8)%4), 0, false
	case code == msgpcode.Float, code == msgpcode.Double:
		return 1 + 4<<(code-msgpcode.Float), 0, false
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		width := 1 << (code - msgpcode.Bin8)
		return 1 + width + length(width), 0, false
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		width := 1 << (code - msgpcode.Str8)
		return 1 + width + length(width), 0, false
	case code == msgpcode.Array16, code == msgpcode.Array32:
		width := 2 << (code - msgpcode.Array16)
		return 1 + width, length(width), true
	case code == msgpcode.Map16, code == msgpcode.Map32:
		width := 2 << (code - msgpcode.Map16)
		return 1 + width, 2 * length(width), false
	}
	return -1, 0, false
}
