package hostd_test

import (
	"fmt"
	"log"
	"time"

	"github.com/hostd/hostd"
)

type Note struct {
	Title string `json:"title"`
	Views int    `json:"views"`
}

func ExampleUndo() {
	ctx, db, done := exampleDB()
	defer done()
	notes := hostd.NewCollection[Note](db, "notes")
	if err := notes.KeepHistory(ctx, hostd.Retention{Age: 7 * 24 * time.Hour}); err != nil {
		log.Panic(err)
	}
	if _, err := notes.Put(ctx, "a", Note{Title: "milk"}); err != nil {
		log.Panic(err)
	}
	renamed, err := notes.Patch(ctx, "a", map[string]string{"title": "tea"})
	if err != nil {
		log.Panic(err)
	}
	if _, err := notes.Incr(ctx, "a", "views", 1); err != nil {
		log.Panic(err)
	}

	if _, err := db.Commit(ctx, []hostd.Op{hostd.Undo(renamed.Version)}); err != nil {
		log.Panic(err)
	}
	for revision, err := range notes.History(ctx, "a") {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(revision.Version, revision.Old, revision.Value)
	}
	then, err := notes.At(renamed.Version).Get(ctx, "a")
	fmt.Println(then.Value, err)
	// Output:
	// 1 <nil> &{milk 0}
	// 2 &{milk 0} &{tea 0}
	// 3 &{tea 0} &{tea 1}
	// 4 &{tea 1} &{milk 1}
	// {tea 0} <nil>
}
