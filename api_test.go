package hostd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd"
)

// scripts/check-api compares the stable packages with apidiff, which stops at a
// type that is declared in another package. This test goes on from there: it
// lists all that a program can reach through the root's aliases and fields.
func TestWhatAReleaseCouldReachThroughAliasesIsStillThere(t *testing.T) {
	now := reachableAPI()
	if path := os.Getenv("HOSTD_RECORD_API"); path != "" {
		check(t, os.WriteFile(path, []byte(strings.Join(now, "")), 0o644))
	}
	listings := must(filepath.Glob("testdata/api/*/reachable.txt"))(t)
	if len(listings) == 0 {
		t.Fatal("there is no listing of a release")
	}
	for _, listing := range listings {
		for line := range strings.Lines(string(must(os.ReadFile(listing))(t))) {
			if !slices.Contains(now, line) {
				t.Errorf("%s has, and this build lacks: %s", listing, line)
			}
		}
	}
}

func reachableAPI() []string {
	var lines []string
	for name, root := range map[string]reflect.Type{
		"Change": reflect.TypeFor[hostd.Change](), "Commit": reflect.TypeFor[hostd.Commit](),
		"Error": reflect.TypeFor[hostd.Error](), "KeptAside": reflect.TypeFor[hostd.KeptAside](),
		"Op": reflect.TypeFor[hostd.Op](), "OutboxEntry": reflect.TypeFor[hostd.OutboxEntry](),
		"Receipt": reflect.TypeFor[hostd.Receipt](), "Subset": reflect.TypeFor[hostd.Subset](),
		"SyncLimit": reflect.TypeFor[hostd.SyncLimit](), "SyncStatus": reflect.TypeFor[hostd.SyncStatus](),
		"Upstream": reflect.TypeFor[hostd.Upstream](),
	} {
		lines = append(lines, describe(name, root, nil)...)
	}
	slices.Sort(lines)
	return lines
}

// describe names each part of a type by the path that leads to it, since
// programs cannot spell the names of hostd's internal types, and those may change.
func describe(path string, t reflect.Type, outer []reflect.Type) []string {
	if t.PkgPath() != "" && !strings.Contains(t.PkgPath(), "/hostd") || t == reflect.TypeFor[error]() {
		return []string{fmt.Sprintf("%s is %s\n", path, t)}
	}
	lines := []string{fmt.Sprintf("%s is %s\n", path, t.Kind())}
	if slices.Contains(outer, t) {
		return lines
	}
	add := func(step string, part reflect.Type) {
		lines = append(lines, describe(path+step, part, append(slices.Clip(outer), t))...)
	}
	signature := func(step string, f reflect.Type, receivers int) {
		lines = append(lines, fmt.Sprintf("%s%s takes %d and returns %d\n", path, step, f.NumIn()-receivers, f.NumOut()))
		for i := receivers; i < f.NumIn(); i++ {
			add(fmt.Sprintf("%s(in %d)", step, i-receivers), f.In(i))
		}
		for i := range f.NumOut() {
			add(fmt.Sprintf("%s(out %d)", step, i), f.Out(i))
		}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Chan:
		add("[]", t.Elem())
	case reflect.Func:
		signature("", t, 0)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if field.IsExported() {
				add("."+field.Name, field.Type)
				lines = append(lines, fmt.Sprintf("%s.%s has JSON %q\n", path, field.Name, field.Tag.Get("json")))
			}
		}
	}
	withMethods, receivers := reflect.PointerTo(t), 1
	if t.Kind() == reflect.Interface {
		withMethods, receivers = t, 0
	}
	for method := range withMethods.Methods() {
		signature("."+method.Name, method.Type, receivers)
	}
	return lines
}
