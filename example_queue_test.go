package hostd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hostd/hostd"
)

type Mail struct {
	To string `json:"to"`
}

func send(_ context.Context, mail Mail) error {
	_, err := fmt.Println("sending to", mail.To)
	return err
}

func ExampleQueue_Work() {
	ctx, db, done := exampleDB()
	defer done()
	mail := hostd.NewQueue[Mail](db, "mail")
	if _, err := mail.Add(ctx, Mail{To: "ann"}); err != nil {
		log.Panic(err)
	}
	err := mail.Work(ctx, func(ctx context.Context, job hostd.Job[Mail]) ([]hostd.Op, error) {
		return []hostd.Op{hostd.Put("sent", job.Value.To, job.Value)}, send(ctx, job.Value)
	}, hostd.WorkUntilDrained())
	if err != nil {
		log.Panic(err)
	}
	stats, err := mail.Stats(ctx)
	fmt.Println(stats.Done, err)
	// Output:
	// sending to ann
	// 1 <nil>
}
