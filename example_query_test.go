package hostd_test

import (
	"context"
	"fmt"

	"github.com/hostd/hostd"
)

func ExampleCollection_Query() {
	ctx, db, done := exampleDB()
	defer done()
	users := hostd.NewCollection[map[string]any](db, "users")
	_, _ = users.Put(ctx, "ann", map[string]any{"age": 34, "city": "Oslo"})
	_, _ = users.Put(ctx, "bob", map[string]any{"age": 29, "city": "Lima"})
	cities := []string{"Oslo", "Lima"}

	q := hostd.Query{Where: "age >= ? and city in ?", Args: []any{30, cities}, OrderBy: "age desc", Limit: new(20)}
	for row, err := range users.Query(ctx, q) {
		fmt.Println(row.Key, err)
	}
	// Output: ann <nil>
}

func ExampleCollection_Live() {
	ctx, db, done := exampleDB()
	defer done()
	type Job struct {
		Due  int  `json:"due"`
		Done bool `json:"done"`
	}
	jobs := hostd.NewCollection[Job](db, "jobs")
	_, _ = jobs.Put(ctx, "late", Job{Due: 9})

	follow := func() error {
		var rows []hostd.Row[Job]
		for update, err := range jobs.Live(ctx, hostd.Query{Where: "not done", OrderBy: "due", Limit: new(20)}) {
			if err != nil {
				return err
			}
			rows = update.Apply(rows)
			if fmt.Println(len(rows), rows[0].Key); len(rows) == 2 {
				break
			}
			_, _ = jobs.Put(ctx, "soon", Job{Due: 1})
		}
		return nil
	}
	fmt.Println(follow())
	// Output:
	// 1 late
	// 2 soon
	// <nil>
}

func ExampleCollection_Migrate() {
	ctx, db, done := exampleDB()
	defer done()
	type OldTodo struct{ Text string }
	_, _ = hostd.NewCollection[OldTodo](db, "todos").Put(ctx, "a", OldTodo{"milk"})
	todos := hostd.NewCollection[Todo](db, "todos")

	_, err := todos.Migrate(ctx, 2, func(ctx context.Context, from int64) (ops []hostd.Op, _ error) {
		for row, err := range hostd.NewCollection[OldTodo](db, "todos").All(ctx) {
			if err != nil {
				return nil, err
			}
			ops = append(ops, hostd.Put("todos", row.Key, Todo{Title: row.Value.Text}))
		}
		return ops, nil
	})
	row, _ := todos.Get(ctx, "a")
	fmt.Println(row.Value.Title, err)
	// Output: milk <nil>
}
