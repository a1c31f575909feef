package server

import "os"

// heapHeadroom is how much garbage may gather before a collection, on top of what GOGC allows. A server's
// live heap is a few megabytes, so without it the collector would run many times a second under load.
const heapHeadroom = 32 << 20

// ballast returns memory that is never touched, and so takes none, but that the collector counts as live for
// as long as it is kept. Unlike a higher GOGC, it does not multiply a heap that holds a million keys.
func ballast() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	return make([]byte, heapHeadroom)
}
