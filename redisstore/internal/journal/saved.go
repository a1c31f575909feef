package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// savedVersion is the format of a saved journal. docs/internals/journal-file.md describes it.
const savedVersion = 1

// lastTime is the end of the year 9999. Far past it, a calendar would overflow.
const lastTime = 253_402_300_800_000_000

// Saved is a part of a journal that outlasts its process, as JSON.
type Saved struct {
	Version int          `json:"version"`
	Limits  []savedLimit `json:"limits"`
	Entries []savedEntry `json:"entries"`
	Stocks  []savedStock `json:"stocks,omitempty"`

	defs    []*core.Def // They are parallel to Limits, once those have been parsed.
	indexes map[savedLimit]int
}

type savedLimit struct {
	Name       string            `json:"name"`
	Algorithm  core.Algorithm    `json:"algorithm"`
	Limit      int64             `json:"limit,omitzero"`
	Period     time.Duration     `json:"period_ns,omitzero"`
	Burst      int64             `json:"burst,omitzero"`
	Queue      int64             `json:"queue,omitzero"`
	Calendar   core.CalendarUnit `json:"calendar,omitzero"`
	Zone       string            `json:"zone,omitzero"`
	Offset     int               `json:"offset,omitzero"` // It is the zone's, in seconds, for one that has no rules under its name.
	CycleStart time.Time         `json:"cycle_start,omitzero"`
	Currency   string            `json:"currency,omitzero"`
}

type savedEntry struct {
	Limit  int    `json:"limit"`
	Tag    uint8  `json:"tag"`
	ID     []byte `json:"id"`
	First  int64  `json:"first"`
	Last   int64  `json:"last"`
	Amount int64  `json:"amount"`
}

// TakeLasting takes out the entries of bans and of limits of over a minute. The others would not outlast a restart by much.
func (j *Journal) TakeLasting(now int64) *Saved {
	saved := &Saved{Version: savedVersion, Entries: []savedEntry{}, indexes: map[savedLimit]int{}}
	for a := range j.allAccounts {
		j.age(a, now)
		if !a.def.Saved || len(a.entries) == 0 {
			continue
		}
		index := saved.indexOf(a.def, now)
		for _, e := range a.entries {
			saved.Entries = append(saved.Entries, savedEntry{index, a.tag, a.id[:], e.first, e.last, e.amount})
		}
		j.size -= len(a.entries)
		delete(a.home, a.id)
	}
	return saved
}

// indexOf lists a limit once.
func (s *Saved) indexOf(def *core.Def, now int64) int {
	limit := savedLimitOf(def, now)
	index, isListed := s.indexes[limit]
	if !isListed {
		index = len(s.Limits)
		s.indexes[limit], s.Limits = index, append(s.Limits, limit)
	}
	return index
}

// names reports whether these are a parsed limit and a key's state.
func (s *Saved) names(limit int, tag uint8, id []byte) bool {
	return limit >= 0 && limit < len(s.defs) && int(tag) < len(wire.Tags) && len(id) == len(wire.StateID{})
}

func (j *Journal) allAccounts(yield func(*account) bool) {
	for tag := range wire.Tags {
		for _, accounts := range []accounts{j.ready.long[tag], j.ready.short[tag], j.parked.long[tag], j.parked.short[tag]} {
			for _, a := range accounts {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// Restore adds the entries of a parsed journal, and calls restored with each one's key and what that owes now.
// Under a ban, that is the rest of its length.
func (j *Journal) Restore(saved *Saved, now int64, restored func(it *wire.Item, owed int64)) {
	for _, e := range saved.Entries {
		it := &wire.Item{Def: saved.defs[e.Limit], ID: wire.StateID(e.ID), Tag: e.Tag}
		j.record(it, entry{e.First, e.Last, e.Amount}, now)
		if it.Def.Kind != core.Ban {
			restored(it, j.Owed(it, now))
		} else if j.Owed(it, now) > 0 {
			ban, _ := j.find(it).entries[0].charge(it.Def, now)
			restored(it, ban.Cost())
		}
	}
}

// Parse reads the JSON of a Saved.
func Parse(text []byte) (*Saved, error) {
	saved := new(Saved)
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), saved)
	switch {
	case saved.Version > savedVersion:
		return nil, fmt.Errorf("its format is %d, which needs a newer flyball", saved.Version)
	case err != nil:
		return nil, err
	case saved.Version != savedVersion || saved.Entries == nil:
		return nil, errors.New("it is not a journal")
	}
	for _, limit := range saved.Limits {
		def, err := limit.def()
		if err != nil {
			return nil, err
		}
		if def.Rate == 0 {
			return nil, fmt.Errorf("the limit %q allows nothing, so it cannot have been charged", limit.Name)
		}
		saved.defs = append(saved.defs, def)
	}
	for i, e := range saved.Entries {
		if !saved.names(e.Limit, e.Tag, e.ID) {
			return nil, fmt.Errorf("entry %d names no limit or no key", i)
		}
		if e.First < 0 || e.Last <= 0 || max(e.First, e.Last) > lastTime || e.Amount == 0 {
			return nil, fmt.Errorf("entry %d has an impossible time or no amount", i)
		}
	}
	return saved, saved.checkStocks()
}

func savedLimitOf(def *core.Def, now int64) savedLimit {
	spec := &def.Spec
	limit := savedLimit{
		Name: spec.Name, Algorithm: spec.Algorithm, Limit: spec.Limit, Period: spec.Period, Burst: spec.Burst, Queue: spec.Queue,
		Calendar: spec.Calendar, CycleStart: spec.CycleStart.UTC(), Currency: def.Currency.Code(),
	}
	if def.Calendar != nil {
		zone := cmp.Or(spec.Zone, time.UTC)
		limit.Zone = zone.String()
		_, limit.Offset = time.UnixMicro(now).In(zone).Zone()
	}
	return limit
}

func (l *savedLimit) def() (*core.Def, error) {
	if ban := core.NewBan(l.Name, ""); l.Algorithm == ban.Spec().Algorithm {
		return core.DefOf(ban), nil
	}
	spec := core.Spec{
		Name: l.Name, Algorithm: l.Algorithm, Limit: l.Limit, Period: l.Period, Burst: l.Burst, Queue: l.Queue,
		Calendar: l.Calendar, CycleStart: l.CycleStart,
	}
	if l.Calendar != "" {
		spec.Zone = l.zone()
	}
	limit, err := core.NewLimit(spec)
	if l.Currency != "" {
		limit = core.InCurrency(limit, money.OfCode(l.Currency))
	}
	return core.DefOf(limit), err
}

func (l *savedLimit) zone() *time.Location {
	zone, err := time.LoadLocation(l.Zone)
	if err != nil || l.Zone == "" {
		return time.FixedZone(l.Zone, l.Offset)
	}
	return zone
}
