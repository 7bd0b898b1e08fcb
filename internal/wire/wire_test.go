package wire_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
)

var hostile = []string{
	"", "\xc1", "\xdd\xff\xff\xff\xff", "\xdf\xff\xff\xff\xff", "\xc6\xff\xff\xff\xff", "\xdb\x7f", "\x80\x80", "\xd4\x00\x00",
	"\x81\xa3ops\xdd\x00\x20\x00\x00" + strings.Repeat("\xc0", 2<<20),
	"\x81\xa1x" + strings.Repeat("\x91", 4<<20) + "\xc0",
}

func TestLengthsAndDepthAreCheckedBeforeDecoding(t *testing.T) {
	for _, data := range hostile {
		if _, err := wire.Decode[protocol.Request]([]byte(data)); err == nil {
			t.Errorf("%.20q was accepted", data)
		}
	}
}

func FuzzWhatDecodesEncodesTheSame(f *testing.F) {
	for _, data := range hostile[:8] {
		f.Add([]byte(data))
	}
	f.Add(wire.Append(nil, &protocol.Request{
		ID: "id", Hash: []byte{1}, Seq: 1 << 40, After: -300, Chosen: true, Fences: []protocol.Fence{{Role: "r", Term: 70000}},
		Ops: []protocol.Op{{Kind: protocol.OpPut, Key: strings.Repeat("k", 300), Value: []byte("{}"), IfVersion: new(int64(0))}},
	}))
	f.Add(wire.Append(nil, plainRequest()))
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := wire.Decode[protocol.Request](data)
		if err != nil {
			return
		}
		encoded := wire.Append(nil, request)
		again, err := wire.Decode[protocol.Request](encoded)
		if err != nil || !reflect.DeepEqual(wire.Append(nil, again), encoded) {
			t.Fatalf("%+v came back as %+v, %v", request, again, err)
		}
	})
}

func plainRequest() *protocol.Request {
	return &protocol.Request{ID: "id", Hash: []byte{1}, Sender: 1 << 62, Seq: 2, Confirmed: 1, Deadline: -3, Ops: []protocol.Op{
		{Kind: protocol.OpPut, Collection: "c", Key: "k", Value: []byte("{}")},
	}}
}

// fill gives a field some value other than zero.
func fill(field reflect.Value) {
	switch field.Kind() {
	case reflect.String:
		field.SetString("7")
	case reflect.Int64:
		field.SetInt(7)
	case reflect.Bool:
		field.SetBool(true)
	case reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
	case reflect.Map:
		field.Set(reflect.ValueOf(map[string]int64{"c": 7}))
	default:
		field.Set(reflect.New(field.Type().Elem()))
	}
}

// eachFieldSurvives also fails when a field is added that the plain form would drop.
func eachFieldSurvives[T, Part any](t *testing.T, fresh func() *T, part func(*T) *Part) {
	for i := range reflect.TypeFor[Part]().NumField() {
		value := fresh()
		if field := reflect.ValueOf(part(value)).Elem().Field(i); field.CanSet() {
			fill(field)
		}
		data := wire.Append(nil, value)
		var byLibrary T
		ours, err := wire.Decode[T](data)
		if err != nil || msgpack.Unmarshal(data, &byLibrary) != nil || !reflect.DeepEqual(ours, value) || !reflect.DeepEqual(&byLibrary, value) {
			t.Errorf("%+v came back as %+v and %+v, %v", value, ours, byLibrary, err)
		}
	}
}

func TestThePlainFormsAreMsgpackAndLoseNothing(t *testing.T) {
	eachFieldSurvives(t, plainRequest, func(r *protocol.Request) *protocol.Request { return r })
	eachFieldSurvives(t, plainRequest, func(r *protocol.Request) *protocol.Op { return &r.Ops[0] })
	eachFieldSurvives(t, func() *protocol.Outcomes { return &protocol.Outcomes{{Seq: 1}} }, func(o *protocol.Outcomes) *protocol.Outcome { return &(*o)[0] })
}
