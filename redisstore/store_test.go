package redisstore

import (
	"crypto/rand"
	"testing"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/storetest"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestSuite(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"redis7":  func(t *testing.T) string { return redistest.Redis7.Start(t).URL },
		"redis8":  func(t *testing.T) string { return redistest.Redis8.Start(t).URL },
		"valkey":  func(t *testing.T) string { return redistest.Valkey.Start(t).URL },
		"cluster": func(t *testing.T) string { return redistest.StartCluster(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			storetest.Run(t, func(t *testing.T) flyball.Store {
				s, err := Open(url, Options{Prefix: rand.Text(), Timeout: testenv.Patience})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { s.Close() })
				return s
			})
		})
	}
}
