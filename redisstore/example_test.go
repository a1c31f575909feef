package redisstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/redisstore"
)

// With no Redis at the address, the limit still holds, and the decisions are Degraded.
func Example() {
	url := "unix://" + filepath.ToSlash(filepath.Join(os.TempDir(), rand.Text())) // in real use, such as redis://127.0.0.1:6379

	store, err := redisstore.Open(url, redisstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	lim := flyball.New(flyball.Config{Store: store})

	calls := flyball.SlidingLog("calls", 2, time.Minute)
	for range 3 {
		d, _ := lim.Allow(context.Background(), calls.For("alice"))
		fmt.Println(d.Allowed)
	}
	// Output:
	// true
	// true
	// false
}
