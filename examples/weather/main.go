// Weather shows a source that polls an HTTP API for several processes. Start the
// toy API, and then as many windows as you like:
//
//	go run ./examples/weather api
//	go run ./examples/weather window Oslo Lima
//	go run ./examples/weather window Oslo
//
// The API logs one poll a second, for just the cities that some window shows,
// whichever windows you start or kill. hostd status --db weather.db names the owner.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/hostd/hostd"
)

func main() {
	address := flag.String("address", "127.0.0.1:8642", "where the API listens")
	path := flag.String("db", "weather.db", "the database")
	flag.Parse()
	switch {
	case flag.Arg(0) == "api":
		log.Fatal(http.ListenAndServe(*address, toyAPI(time.Second, log.Default())))
	case flag.Arg(0) == "window" && flag.NArg() > 1:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		err := window(ctx, *path, newPoller("http://"+*address, time.Second), flag.Args()[1:], os.Stdout)
		interrupted := ctx.Err() != nil
		if stop(); !interrupted {
			log.Fatal(err)
		}
	default:
		log.Fatal("usage: weather api | weather window CITY...")
	}
}

// window prints the weather in some cities, and again when it changes.
func window(ctx context.Context, path string, source hostd.Source, cities []string, out io.Writer) error {
	db, err := hostd.Open(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	weather := hostd.NewCollection[Weather](db, "weather")
	if _, err := weather.RegisterSource(ctx, source); err != nil {
		return err
	}
	show := func(city string) error {
		row, err := weather.Get(ctx, city)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s: %d °C\n", city, row.Value.Celsius)
		}
		return err
	}
	for _, city := range cities {
		if _, err := weather.DemandRow(ctx, city); err != nil { // Close releases the lease
			return err
		}
	}
	commits := db.Watch(ctx, hostd.InCollection("weather"))
	for _, city := range cities {
		if err := show(city); err != nil {
			return err
		}
	}
	for commit, err := range commits {
		if err != nil {
			return err
		}
		for _, city := range cities {
			if commit.Reset || slices.ContainsFunc(commit.Changes, func(c hostd.Change) bool { return c.Key == city }) {
				if err := show(city); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
