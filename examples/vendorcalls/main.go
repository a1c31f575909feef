// Command vendorcalls gets a URL 20 times at once, and stays within the rate limit that the server announces.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"

	"github.com/flyball/flyball/httplimit"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: vendorcalls URL")
	}
	client := &http.Client{Transport: &httplimit.Transport{}}

	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			response, err := client.Get(os.Args[1])
			if err != nil {
				log.Fatal(err)
			}
			_ = response.Body.Close()
			fmt.Println(response.Status)
		})
	}
	calls.Wait()
}
