package algo

import (
	"slices"
	"sort"
)

// A sliding log lies in Meter.Log, where the first B entries have expired. A is left to the store.

const (
	// ExactEntries is how many live entries a log holds before it starts to merge them.
	ExactEntries = 10_000

	// MergeSlices is how many slices of time a period is cut into. Past ExactEntries, a new
	// entry absorbs the one before it in the same slice, so none moves by more than a slice.
	MergeSlices = 1_000
)

// A Log is a key's admitted calls, oldest first.
type Log []Entry

// An Entry stands for the calls of one microsecond.
type Entry struct {
	At    int64
	Total int64 // It is the cost of this entry and all before it. Only differences count, so it may wrap.
}

func (l Log) totalBefore(i int) int64 {
	if i == 0 {
		return 0
	}
	return l[i-1].Total
}

// search returns the first index from i on at which found holds; it is most often i.
func (l Log) search(i int, found func(Entry) bool) int {
	if i == len(l) || found(l[i]) {
		return i
	}
	return i + sort.Search(len(l)-i, func(j int) bool { return found(l[i+j]) })
}

func (m *Meter) advanceLog(now int64) {
	cutoff := now - m.Shape.Period
	first := m.Log.search(int(m.B), func(e Entry) bool { return e.At > cutoff })
	m.B = int64(first)
	m.free = m.Shape.Capacity - (m.Log.totalBefore(len(m.Log)) - m.Log.totalBefore(first))
}

func (m *Meter) untilLogHolds(room int64) int64 {
	total := m.Log.totalBefore(len(m.Log))
	last := m.Log.search(int(m.B), func(e Entry) bool { return total-e.Total <= room })
	return m.Log[last].At + m.Shape.Period - m.At
}

func (m *Meter) spendLog(cost int64) {
	cost = min(cost, MaxSpent-m.Spent())
	if cost == 0 {
		return
	}
	m.free -= cost
	if live := len(m.Log) - int(m.B); live > 0 {
		last := &m.Log[len(m.Log)-1]
		slice := (m.Shape.Period + MergeSlices - 1) / MergeSlices
		if last.At == m.At || live >= ExactEntries && last.At >= m.At-m.At%slice {
			last.At, last.Total = m.At, last.Total+cost
			return
		}
	}
	if 2*int(m.B) >= len(m.Log) {
		m.dropExpired()
	}
	m.Log = append(m.Log, Entry{At: m.At, Total: m.Log.totalBefore(len(m.Log)) + cost})
}

func (m *Meter) dropExpired() {
	expired, live := m.Log.totalBefore(int(m.B)), m.Log[m.B:]
	m.Log = m.Log[:0]
	if cap(m.Log) > 8*len(live)+64 {
		m.Log = make(Log, 0, 2*len(live)+1)
	}
	for _, e := range live {
		m.Log = append(m.Log, Entry{At: e.At, Total: e.Total - expired})
	}
	m.B = 0
}

func (m *Meter) creditLog(cost, chargedAt int64) {
	switch {
	case chargedAt == latest:
		m.creditNewest(min(cost, m.Spent()))
	case chargedAt > m.At-m.Shape.Period:
		m.creditFrom(m.Log.search(int(m.B), func(e Entry) bool { return e.At >= chargedAt }), cost)
	}
}

func (m *Meter) creditNewest(cost int64) {
	for m.free += cost; cost > 0; {
		last := len(m.Log) - 1
		own := m.Log[last].Total - m.Log.totalBefore(last)
		if own > cost {
			m.Log[last].Total -= cost
			return
		}
		m.Log, cost = m.Log[:last], cost-own
	}
}

// creditFrom takes cost back from the entry at first, and any rest from the entries after it.
func (m *Meter) creditFrom(first int, cost int64) {
	before := m.Log.totalBefore(first)
	cost = min(cost, m.Log.totalBefore(len(m.Log))-before)
	m.Log = slices.Delete(m.Log, first, m.Log.search(first, func(e Entry) bool { return e.Total-before > cost }))
	for i := first; i < len(m.Log); i++ {
		m.Log[i].Total -= cost
	}
	m.free += cost
}

func (m *Meter) logExpiry() int64 {
	if len(m.Log) == 0 {
		return m.At
	}
	return m.Log[len(m.Log)-1].At + m.Shape.Period
}
