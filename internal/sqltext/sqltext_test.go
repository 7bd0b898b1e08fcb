package sqltext

import (
	"slices"
	"testing"
)

func TestSplitFindsStatements(t *testing.T) {
	const trigger = "create temp trigger t after insert on a begin select case when 1 then 2 end; delete from b; END"
	for text, want := range map[string][]string{
		"":                                nil,
		" ; -- nothing\n/* ; */":          nil,
		"select 1; -- hi":                 {"select 1"},
		"\ufeffselect ';''' ;;select [;]": {"select ';'''", "select [;]"},
		"select \";\", `;`/*;*/, 1 --;":   {"select \";\", `;`/*;*/, 1"},
		trigger + "; drop trigger t; end": {trigger, "drop trigger t", "end"},
		"select 'open;":                   {"select 'open;"},
	} {
		if got := Split(text); !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzAStatementSplitsIntoItself(f *testing.F) {
	f.Add("create trigger t begin select ';'; end; /* x */ select 1 -- y")
	f.Fuzz(func(t *testing.T, text string) {
		for _, statement := range Split(text) {
			if again := Split(statement); !slices.Equal(again, []string{statement}) {
				t.Fatalf("%q splits into %q", statement, again)
			}
		}
	})
}

func TestWritesLooksPastCommonTableExpressions(t *testing.T) {
	for statement, want := range map[string]bool{
		"/* insert */ select 1":     false,
		"Replace into t values (1)": true,
		"with a(x) as (select 1), replace as (values (')')) select replace(x, 1, 2) from a": false,
		"with recursive a(x) as not materialized (select (1)) delete from t":                true,
	} {
		if got := Writes(statement); got != want {
			t.Errorf("Writes(%q) = %v", statement, got)
		}
	}
}

func TestSplitAsWrittenKeepsComments(t *testing.T) {
	for text, want := range map[string][]string{
		"/* a */ select 1; select 2 -- b": {"/* a */ select 1;", "select 2 -- b"},
		"select 1; -- done":               {"select 1;", ""},
	} {
		if got := SplitAsWritten(text); !slices.Equal(got, want) {
			t.Errorf("SplitAsWritten(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCutKnowsWhetherAStatementMayGoOn(t *testing.T) {
	for text, want := range map[string]bool{
		"select 1; sel":                          true,
		"select 1 -- ;":                          false,
		"select ';":                              false,
		"create trigger t begin select 1;":       false,
		"create trigger t begin select 1; end ;": true,
	} {
		if _, _, closed := Cut(text); closed != want {
			t.Errorf("Cut(%q) says closed: %t", text, closed)
		}
	}
}

func TestNamesAreReadWithoutTheirQuotes(t *testing.T) {
	if got := NewName(`alter table a rename /* x */ to "b""c"`); got != `b"c` {
		t.Errorf("the new name is %q", got)
	}
	if got := NewName(`alter table a rename column b to c`); got != "" {
		t.Errorf("a column's rename gives %q", got)
	}
	if name, hasArgument := Pragma(`PRAGMA main.[Foreign_Keys](0)`); name != "foreign_keys" || !hasArgument {
		t.Errorf("the pragma is %q, with an argument: %t", name, hasArgument)
	}
	if kind, name, rest := Subject(`CREATE TABLE IF NOT EXISTS 'a b'(c)`); kind != "TABLE" || name != "a b" || rest != "(c)" {
		t.Errorf("the subject is %q %q %q", kind, name, rest)
	}
}
