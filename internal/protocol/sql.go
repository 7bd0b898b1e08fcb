package protocol

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/jsondoc"
)

// MaxSQL is the length limit of one statement.
const MaxSQL = 1 << 20

// taggedValue is the JSON form of the SQL values that JSON has no safe form for.
type taggedValue struct {
	Blob    *[]byte `json:"blob"`
	Integer *string `json:"integer"`
}

// CheckSQL validates a statement's text and arguments, and returns the
// arguments without white space.
func CheckSQL(statement string, args []json.RawMessage) ([]json.RawMessage, error) {
	if err := CheckText("SQL statement", statement, MaxSQL); err != nil {
		return nil, err
	}
	if strings.ContainsRune(statement, 0) {
		return nil, Errorf(Invalid, "the SQL statement holds a NUL byte: pass such text as an argument")
	}
	args = slices.Clone(args)
	for i := range args {
		var err error
		if args[i], err = CheckValue(args[i]); err == nil {
			_, err = SQLArg(args[i])
		}
		if err != nil {
			return nil, Errorf(Invalid, "SQL argument %d: %w", i+1, err)
		}
	}
	return args, nil
}

// SQLArg decodes an argument: a value, or {"name": text, "value": value}.
func SQLArg(arg json.RawMessage) (driver.NamedValue, error) {
	var named struct {
		Name  string          `json:"name"`
		Value json.RawMessage `json:"value"`
	}
	if jsontext.Value(arg).Kind() != '{' || DecodeStrict(arg, &named) != nil || named.Name == "" || named.Value == nil {
		named.Name, named.Value = "", arg
	}
	value, err := SQLValue(named.Value)
	return driver.NamedValue{Name: named.Name, Value: value}, err
}

// SQLValue decodes a value: null, a boolean, a number, text,
// {"blob": base64} or {"integer": digits}.
func SQLValue(arg json.RawMessage) (driver.Value, error) {
	switch jsontext.Value(arg).Kind() {
	case 'n':
		return nil, nil // nil is SQL's NULL
	case 't':
		return int64(1), nil
	case 'f':
		return int64(0), nil
	case '"':
		text, err := jsontext.AppendUnquote(nil, arg)
		return string(text), err
	case '0':
		if !strings.ContainsAny(string(arg), ".eE") {
			return sqlInteger(string(arg))
		}
		number, _ := strconv.ParseFloat(string(arg), 64) // out of range is infinite, as in SQLite
		return number, nil
	}
	var tagged taggedValue
	if DecodeStrict(arg, &tagged) != nil || (tagged.Blob == nil) == (tagged.Integer == nil) {
		return nil, Errorf(Invalid, `use null, a boolean, a number, text, {"blob": base64} or {"integer": "digits"}, not %.40s`, arg)
	}
	if tagged.Blob != nil {
		return append([]byte{}, *tagged.Blob...), nil
	}
	return sqlInteger(*tagged.Integer)
}

func sqlInteger(digits string) (driver.Value, error) {
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return nil, Errorf(Invalid, "%.40s is not an integer within int64", digits)
	}
	return n, nil
}

// sqlTime is the layout in which go-sqlite3 stores a time.Time.
const sqlTime = "2006-01-02 15:04:05.999999999-07:00"

// AppendSQLValue appends the JSON form of an SQL value; SQLValue reads it back.
// Text that is not UTF-8 becomes a blob, so that no byte is lost.
func AppendSQLValue(dst []byte, value driver.Value) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case float64:
		return appendReal(dst, v)
	case time.Time:
		return jsondoc.AppendString(dst, v.Format(sqlTime))
	case string:
		if utf8.ValidString(v) {
			return jsondoc.AppendString(dst, v)
		}
		return AppendSQLValue(dst, []byte(v))
	case []byte:
		if v != nil {
			return append(base64.StdEncoding.AppendEncode(append(dst, `{"blob":"`...), v), `"}`...)
		}
	}
	return append(dst, "null"...)
}

// appendReal keeps a real a real: 2 is written 2.0.
func appendReal(dst []byte, v float64) []byte {
	switch {
	case math.IsNaN(v):
		return append(dst, "null"...)
	case math.IsInf(v, 1):
		return append(dst, "9e999"...)
	case math.IsInf(v, -1):
		return append(dst, "-9e999"...)
	}
	text := jsontext.Float(v).String()
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return append(dst, text...)
}

// AppendSQLRow appends a row as a JSON object of its columns.
func AppendSQLRow(dst []byte, columns []string, values []driver.Value) []byte {
	dst = append(dst, '{')
	for i, name := range columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendSQLValue(append(jsondoc.AppendString(dst, name), ':'), values[i])
	}
	return append(dst, '}')
}

// SQLArgs encodes arguments of the types that database/sql takes. A
// json.RawMessage is an argument that is encoded already.
func SQLArgs(args []any) ([]json.RawMessage, error) {
	encoded := make([]json.RawMessage, len(args))
	for i, arg := range args {
		named, isNamed := arg.(sql.NamedArg)
		if isNamed {
			arg = named.Value
		}
		raw, isRaw := arg.(json.RawMessage)
		if !isRaw {
			value, err := driver.DefaultParameterConverter.ConvertValue(arg)
			if err != nil {
				return nil, Errorf(Invalid, "SQL argument %d: %w", i+1, err)
			}
			raw = AppendSQLValue(nil, value)
		}
		if encoded[i] = raw; named.Name != "" {
			encoded[i] = fmt.Appendf(nil, `{"name":%s,"value":%s}`, jsondoc.AppendString(nil, named.Name), raw)
		}
	}
	return encoded, nil
}

// SQLRows passes visit each row in the result of an sql op.
func SQLRows(result json.RawMessage, visit func(columns []string, values []driver.Value)) error {
	var parsed struct {
		Changes *int64            `json:"changes"`
		Rows    []json.RawMessage `json:"rows"`
	}
	if DecodeStrict(result, &parsed) != nil || parsed.Changes == nil {
		return Errorf(Invalid, "%.40s is not the result of an sql op", result)
	}
	for _, row := range parsed.Rows {
		columns, values, err := readSQLRow(row)
		if err != nil {
			return Errorf(Invalid, "%.40s is not a row of an sql op: %w", row, err)
		}
		visit(columns, values)
	}
	return nil
}

func readSQLRow(row json.RawMessage) (columns []string, values []driver.Value, err error) {
	in := jsontext.NewDecoder(bytes.NewReader(row))
	if _, err := in.ReadToken(); err != nil {
		return nil, nil, err
	}
	for in.PeekKind() != '}' {
		name, err := in.ReadToken()
		if err != nil {
			return nil, nil, err
		}
		columns = append(columns, name.String())
		raw, err := in.ReadValue()
		if err != nil {
			return nil, nil, err
		}
		value, err := SQLValue(json.RawMessage(raw))
		if err != nil {
			return nil, nil, err
		}
		values = append(values, value)
	}
	return columns, values, nil
}
