package algo

import (
	"embed"
	"fmt"
	"strings"

	"github.com/flyball/flyball/internal/core"
)

//go:embed *.lua
var luaFiles embed.FS

// Lua returns meter.lua, followed by the function steps_of(kind), which runs the twin of that kind's
// file and returns its steps. Redis runs a script from the top each time, so unused kinds cost nothing.
func Lua() string {
	read := func(name string) []byte {
		source, _ := luaFiles.ReadFile(name + ".lua")
		return source
	}
	var script strings.Builder
	fmt.Fprintf(&script, "%s\nlocal function steps_of(kind)\n", read("meter"))
	for kind, name := range []string{
		core.TokenBucket: "token_bucket", core.LeakyBucket: "leaky_bucket", core.FixedWindow: "fixed_window",
		core.SlidingCounter: "sliding_counter", core.SlidingLog: "sliding_log", core.Concurrent: "concurrent", core.Ban: "ban",
	} {
		if name != "" {
			fmt.Fprintf(&script, "if kind == %d then\n%s\nend\n", kind, read(name))
		}
	}
	return script.String() + "end\n"
}
