package query

import "fmt"

// CallName is the name under which [Call] must be registered, as a
// deterministic function, on each connection that runs this package's statements.
// Index definitions never use it.
const CallName = "hostd_call"

// Operators for SQL alone.
const (
	callRank  = "#rank"  // a scalar's rank
	callValue = "#value" // a scalar's column
	callKey   = "#key"   // a key's scalar
)

// Call applies one of the filter language's functions on behalf of SQLite. Its
// arguments and result are driver values: null, a number, text, or a blob that
// has the JSON of a boolean, array or object.
func Call(op string, args ...any) (any, error) {
	values := mapped(args, fromScalar)
	switch fn := functions[op]; {
	case op == callRank && len(values) == 1:
		if values[0].absent() {
			return nil, nil
		}
		return int64(values[0].kind), nil
	case op == callValue && len(values) == 1:
		return values[0].column(), nil
	case op == callKey && len(args) == 1:
		key, _ := args[0].(string)
		return text(key).scalar(), nil
	case fn.apply != nil && len(values) >= fn.min && len(values) <= fn.max:
		return fn.apply(values).scalar(), nil
	}
	return nil, fmt.Errorf("%s: no function %q of %d arguments", CallName, op, len(args))
}

// column is v as valueSQL would read it from a document.
func (v value) column() any {
	switch {
	case v.absent():
		return nil
	case v.kind == kindText:
		return safeText.Replace(v.s)
	case v.kind >= kindArray:
		return v.s
	case v.isFloat:
		return v.f
	}
	return v.i
}

// scalar is v as one SQL value that keeps its kind. Two scalars are equal in
// SQL exactly if their values are.
func (v value) scalar() any {
	if v.kind == kindBool || v.kind >= kindArray {
		return []byte(v.json())
	}
	return v.column()
}

func fromScalar(arg any) value {
	switch arg := arg.(type) {
	case int64:
		return integer(arg)
	case float64:
		return float(arg)
	case string:
		return text(originalText.Replace(arg))
	case []byte:
		if len(arg) == 0 { // the driver's NULL
			return null
		}
		switch arg[0] {
		case '[':
			return value{kind: kindArray, s: string(arg)}
		case '{':
			return value{kind: kindObject, s: string(arg)}
		}
		return boolean(arg[0] == 't')
	}
	return null
}
