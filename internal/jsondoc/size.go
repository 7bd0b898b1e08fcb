package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decoding takes many times the memory of its input: a struct for each item of a
// list, and a map entry for each name, to find those that repeat. The checks here
// take none, and so come first.

// maxItems bounds the list items, outside documents and filters, in one input.
// No commit has more ops and arguments.
const maxItems = 1 << 20

// CheckSize refuses a value that is past MaxDocument even without its white space.
func CheckSize(value []byte) error {
	if len(value) <= MaxDocument {
		return nil
	}
	size, inText := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			inText = !inText
		case inText && c == '\\':
			i, size = i+1, size+1
		case !inText && c <= ' ':
			continue
		}
		size++
	}
	if size > MaxDocument {
		return TooLarge(size)
	}
	return nil
}

// countItems returns the items that count towards maxItems, or 0 for short input. It
// refuses what is too costly to decode, and leaves errors of syntax to the decoding.
func countItems(data []byte) (items int, err error) {
	if len(data) < 2*maxItems { // the shortest item takes two bytes
		return 0, nil
	}
	// A name and its value take at least 8 bytes, once the few shorter names are used up.
	const maxNames = MaxDocument / 8
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	// names has, by depth, those of the objects that are open down to there.
	// skipBelow is the depth of the object whose document or filter is being read, or 0.
	names, skipBelow := []int{0}, 0
	for {
		depth := dec.StackDepth()
		parent, index := dec.StackIndex(depth)
		token, err := dec.ReadToken()
		if err != nil {
			return items, nil //nolint:nilerr // the end, or for the decoding to report
		}
		switch kind := token.Kind(); {
		case kind == '}' || kind == ']':
			names = names[:depth]
			if depth-1 < skipBelow {
				skipBelow = 0
			}
			continue
		case parent == '{' && index%2 == 0:
			if names[depth]++; names[depth] > maxNames {
				return 0, errors.New("an object has more fields than fit the limit of 16 MiB for a document")
			}
			if skipBelow == 0 || skipBelow == depth {
				if skipBelow = 0; token.String() == "value" || token.String() == "where" {
					skipBelow = depth
				}
			}
		case parent == '[' && skipBelow == 0:
			if items++; items > maxItems {
				return 0, fmt.Errorf("it lists more than %d ops and arguments, which is past the limit of 64 MiB for a commit: split it", maxItems)
			}
		}
		if dec.StackDepth() > depth {
			names = append(names, names[depth])
		}
	}
}

// withRoomFor has the first list of structs decoded into a slice of this capacity.
// One that grows takes five times its final size, in blocks too small to use again.
func withRoomFor(items int) jsonv2.Options {
	return jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(_ *jsontext.Decoder, target any) error {
		if list := reflect.ValueOf(target).Elem(); items > 0 && list.Kind() == reflect.Slice && list.Type().Elem().Kind() == reflect.Struct {
			list.Grow(items)
			items = 0
		}
		return errors.ErrUnsupported // which leaves the decoding itself to the package
	}))
}
