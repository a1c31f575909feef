// Command samplelog prints an invented access log, the same each time, for trying "flyball replay".
// In its one hour, 300 visitors load a few pages each, and one scraper never pauses.
package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

func main() {
	random := rand.New(rand.NewPCG(1, 2))
	for visitor := range 300 {
		address := fmt.Sprintf("198.18.%d.%d", visitor/250, visitor%250+1)
		second := random.IntN(3000)
		for range 1 + random.IntN(6) {
			for range 2 + random.IntN(8) {
				printRequest(address, second, "/v1/products")
			}
			second += 5 + random.IntN(90)
		}
	}
	for second := range 3600 {
		printRequest("203.0.113.9", second, "/v1/search")
	}
}

func printRequest(address string, second int, path string) {
	at := time.Date(2026, time.March, 2, 12, 0, second, 0, time.UTC).Format("02/Jan/2006:15:04:05 -0700")
	fmt.Printf("%s - - [%s] \"GET %s HTTP/1.1\" 200 512\n", address, at, path)
}
