package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/hostd/hostd/internal/protocol"
)

func readAll(r *Reader) (all []Record, err error) {
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, record)
	}
}

func TestEveryLayoutAndEncodingGivesTheSameRecords(t *testing.T) {
	const a, b = `{"id":"é😀","n":1.10}`, `{"id":12345678901234567890,"s":"\u00e9 <"}`
	want := []string{"é😀 " + a, "12345678901234567890 " + b}
	for _, layout := range []string{"%s\n%s\n", "%s\r\n\r\n%s", "%s%s", "[%s,%s]", " [\n %s,\n %s\n]\n", "[%s]\n[]\n[%s]"} {
		plain := fmt.Sprintf(layout, strings.Replace(a, ":", ":\n\t", 1), b)
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
		for _, input := range []string{plain, "\ufeff" + plain, little, big} {
			all, err := readAll(NewReader(iotest.OneByteReader(strings.NewReader(input)), ""))
			var got []string
			for _, record := range all {
				got = append(got, record.Key+" "+string(record.Value))
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%q: got %q, %v", input, got, err)
			}
		}
	}
}

func TestBadRecordIsNamedByItsLine(t *testing.T) {
	good := strings.Repeat("{\"k\":1}\n", 5000)
	for _, c := range [][2]string{
		{good + "{\"k\":}\n", "line 5001: not valid JSON"},
		{good + "\n{\"k\":1\n" + good, "line 5002: the record that starts here"},
		{good + "{\"k\":1", "line 5001: the input ends"},
		{good + "7\n", "line 5001: a record must be a JSON object, and this is a number"},
		{good + "oops\n", "line 5001: not valid JSON"},
		{good + "{\"k\":1,\"k\":2}", `line 5001: the key "k" stands twice`},
		{good + "{\"k\":\"\xe9\"}", "line 5001: not valid JSON: invalid UTF-8"},
		{good + "{}", `line 5001: the record has no field "k"`},
		{"{\"k\":1.5}", `line 1: the key field "k" is 1.5`},
		{"{\"k\":null}", `line 1: the key field "k" is null`},
		{"[\n{\"k\":1},\n[]]", "line 3: a record must be a JSON object, and this is an array"},
		{"[\n{\"k\":1}\n", "line 2: the input ends"},
		{`{"k":""}`, "line 1: the key has 0 bytes"},
		{`{"k":1,"a":` + strings.Repeat("[", 256) + strings.Repeat("]", 256) + "}", "line 1: the document nests deeper"},
		{`{"k":NaN}`, "line 1: JSON has no NaN"},
		{`{"k":-Infinity}`, "line 1: JSON has no NaN"},
		{"id,name\n1,a\n", "convert CSV"},
		{"\"id\";\"name\"\n", "convert CSV"},
	} {
		_, err := readAll(NewReader(strings.NewReader(c[0]), "k"))
		if protocol.AsError(err).Kind != protocol.Invalid || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}

func TestFailureToReadIsNotBlamedOnTheInput(t *testing.T) {
	_, err := readAll(NewReader(io.MultiReader(strings.NewReader(`{"a":`), iotest.ErrReader(io.ErrClosedPipe)), ""))
	if protocol.AsError(err).Kind != protocol.Failed || !errors.Is(err, io.ErrClosedPipe) {
		t.Fatal(err)
	}
}

func TestKeysComeFromTheFieldElseTheIDElseAreGenerated(t *testing.T) {
	r := NewReader(strings.NewReader(`{"id":7.0}`+strings.Repeat(`{"x":{"id":1}}`, 11)), "")
	all, err := readAll(r)
	ascending := slices.IsSortedFunc(all[1:], func(a, b Record) int { return strings.Compare(a.Key, b.Key) })
	if err != nil || all[0].Key != "7" || all[1].Key == all[2].Key || !ascending || r.Keys.FromField != 1 || r.Keys.Generated != 11 {
		t.Errorf("%v: %+v", err, all)
	}
	all, err = readAll(NewReader(strings.NewReader(`{"id":1,"a":{"b":"nested"}} {"a.b":"flat"}`), "a.b"))
	if err != nil || all[0].Key != "nested" || all[1].Key != "flat" {
		t.Errorf("%v: %+v", err, all)
	}
}

func TestRecordArrivesBeforeTheInputEnds(t *testing.T) {
	r, w := io.Pipe()
	defer func() { _ = w.Close() }()
	go func() { _, _ = w.Write([]byte(`{"id":"a"}`)) }()
	if record, err := NewReader(r, "").Next(); err != nil || record.Key != "a" {
		t.Fatal(record, err)
	}
}
