package load

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// cpuTime returns what a process and its running children have spent, or 0 on a system without /proc.
func cpuTime(pid int) (spent time.Duration) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	for _, userOrSystem := range fields[11:13] {
		ticks, _ := strconv.Atoi(userOrSystem)
		spent += time.Duration(ticks) * tick
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		id, _ := strconv.Atoi(child)
		spent += cpuTime(id)
	}
	return spent
}
