// Package wiretest checks a handwritten codec against the msgpack library, so
// that a field cannot be added to a message and forgotten in its codec.
package wiretest

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/hostd/hostd/internal/wire"
)

// Check sets each exported field of a message in turn, at any depth, and wants
// hostd and the library to read back the same value, whichever of them wrote it.
// common returns a message that the handwritten codec takes, with one item in
// each of its lists.
func Check[T any, P interface {
	*T
	wire.FastCodec
}](t *testing.T, common func() P) {
	t.Helper()
	if _, ok := common().AppendFast(nil); !ok {
		t.Fatalf("the handwritten codec does not take %+v, so it would go untested", common())
	}
	for i := range fields(reflect.ValueOf(common()).Elem(), "") {
		message := common()
		field := fields(reflect.ValueOf(message).Elem(), reflect.TypeFor[T]().Name())[i]
		fill(field.value)
		if err := roundTrip((*T)(message)); err != nil {
			t.Errorf("with %s set: %v", field.path, err)
		}
	}
}

func roundTrip[T any](message *T) error {
	byLibrary, err := msgpack.Marshal(message)
	if err != nil {
		return err
	}
	for writer, data := range map[string][]byte{"hostd": wire.Append(nil, message), "the library": byLibrary} {
		if got, err := wire.Decode[T](data); err != nil || !reflect.DeepEqual(got, message) {
			return fmt.Errorf("%s wrote %+v, and hostd read %+v (%v)", writer, message, got, err) //nolint:errorlint // err may be nil
		}
		got := new(T)
		if err := msgpack.Unmarshal(data, got); err != nil || !reflect.DeepEqual(got, message) {
			return fmt.Errorf("%s wrote %+v, and the library read %+v (%v)", writer, message, got, err) //nolint:errorlint // err may be nil
		}
	}
	return nil
}

type field struct {
	path  string
	value reflect.Value
}

// fields lists the exported fields of v. It descends into structs, and into the
// first item of a list of structs.
func fields(v reflect.Value, path string) (all []field) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() {
				all = append(all, fields(v.Field(i), path+"."+f.Name)...)
			}
		}
		return all
	case v.Kind() == reflect.Slice && v.Len() > 0 && v.Index(0).Kind() == reflect.Struct:
		return fields(v.Index(0), path+"[0]")
	}
	return []field{{path, v}}
}

// fill makes v, and all that is in it, other than zero. It panics on a kind that it does not know.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("7")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Uint8:
		v.SetUint(7)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, item)
	case reflect.Struct:
		for _, f := range fields(v, "") {
			fill(f.value)
		}
	default:
		v.SetInt(7)
	}
}
