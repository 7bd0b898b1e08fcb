package main

import (
	"encoding/json"
	"hash/crc32"
	"log"
	"net/http"
	"strconv"
	"time"
)

// toyAPI invents weather for any city, which changes at each tick.
func toyAPI(tick time.Duration, requests *log.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Println(request.URL)
		params := request.URL.Query()
		r := report{Tick: time.Now().UnixNano() / int64(tick), Cities: map[string]Weather{}}
		if since, _ := strconv.ParseInt(params.Get("since"), 10, 64); since < r.Tick { // none is 0
			for _, city := range params["city"] {
				r.Cities[city] = Weather{int(crc32.ChecksumIEEE([]byte(city))%25) + int(r.Tick%5)}
			}
		}
		_ = json.NewEncoder(w).Encode(r) // the client has hung up
	})
}
