package hostd_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/hostd/hostd"
)

func ExampleDB_Lead() {
	ctx, db, done := exampleDB()
	defer done()
	news := hostd.NewCollection[Todo](db, "news")
	polls := 0
	longPoll := func(context.Context) (Todo, error) {
		if polls++; polls > 1 {
			return Todo{}, errors.New("the news has ended")
		}
		return Todo{Title: "milk"}, nil
	}

	err := db.Lead(ctx, "poll", func(ctx context.Context, term int64) error {
		for {
			item, err := longPoll(ctx)
			if err == nil {
				_, err = news.Put(ctx, "latest", item) // fenced, because ctx is the job's
			}
			if err != nil {
				return err
			}
		}
	})
	row, _ := news.Get(ctx, "latest")
	fmt.Println(row.Value.Title, err)
	// Output: milk the news has ended
}

//nolint:errcheck // it unlocks as the manual does
func ExampleDB_Lock() {
	ctx, db, done := exampleDB()
	defer done()

	deploy := func() error {
		lock, err := db.Lock(ctx, "deploy", hostd.Exclusive) // or hostd.Shared; TryLock does not wait
		if err != nil {
			return err
		}
		defer lock.Unlock()
		_, err = db.TryLock("deploy", hostd.Shared)
		fmt.Println("others are kept out:", err != nil)
		return nil
	}
	fmt.Println(deploy())
	// Output:
	// others are kept out: true
	// <nil>
}

func ExampleDB_Listen() {
	defer inScratch()()
	ctx := context.Background()
	join := func() *hostd.DB {
		db, err := hostd.Open(ctx, "app.db")
		if err != nil {
			panic(err)
		}
		return db
	}
	db, other := join(), join()
	defer db.Close()
	defer other.Close()
	type Build struct{ Done bool }

	messages, err := db.Listen(ctx, "builds") // it listens once this returns
	if err == nil {
		err = other.Publish(ctx, "builds", Build{Done: true})
	}
	if err != nil {
		panic(err)
	}
	for message, err := range messages {
		fmt.Printf("%s %v\n", message.Value, err)
		break
	}
	// Output: {"Done":true} <nil>
}

func ExampleDB_Presence() {
	ctx, db, done := exampleDB()
	defer done()

	for event, err := range db.Presence(ctx) {
		fmt.Println(event.Kind == hostd.MemberJoined, err)
		break
	} // event.Kind is MemberJoined, MemberLeft or LeaderChanged
	// Output: true <nil>
}
