package wire

import (
	"encoding/binary"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

// ExchangeScript takes the names of the states, then those of their ledgers, a batch's settings, and its exchanges:
//
//	exchanges  for each: the position of its shape (2), whether it resets (1), stock, used, ceiling, wanted, term
//	reply      now, exchanges done (2); then for each: granted (1), outdated (1), ceiling, ends, share,
//	           the state's at, a, b and top-ups, and a and b without the stocks
//
// docs/internals/redis.md describes a ledger.
var ExchangeScript = rueidis.NewLuaScript(withSteps(
	[]core.Kind{core.TokenBucket, core.FixedWindow, core.SlidingCounter, core.Ban}, "prelude.lua", "exchange.lua"))

const (
	// MaxExchanges is the most exchanges in one run of the script.
	MaxExchanges = 128

	ledgerSuffix = ":stocks" // Stored state depends on it.
	grantSize    = 74
)

// An Exchange tells Redis how much of a stock was used, and renews the stock or gives the rest back. Used and Ceiling
// count from the stock's start, so an exchange that gives all back can be repeated, and counts once.
type Exchange struct {
	ID  StateID
	Tag uint8
	Def *core.Def

	Stock   int64 // It names the stock in the key's ledger, and is below 2^53.
	Used    int64
	Ceiling int64 // The instance may go on until Used is this. What it had above that goes back.
	Wanted  int64 // It is how much the stock should hold afterwards, or 0 if it is not to be renewed.
	Term    int64 // It is for how many microseconds.
	Resets  bool  // All that the key has spent is forgotten, except for the other stocks.

	Grant Grant
}

// A Grant is Redis's answer to an Exchange.
type Grant struct {
	IsGranted bool
	Ceiling   int64
	Ends      int64      // It is when the stock ends, on the store's clock.
	Share     int64      // It is the most that one instance should hold.
	Spent     algo.State // It is the key's state without what the stocks hold.
	TopUps    int64
}

// EncodeExchanges returns the keys and arguments of ExchangeScript.
func EncodeExchanges(names *Keyspace, when Window, exchanges []Exchange) (keys, args []string) {
	b := Batch{plain: len(exchanges), shapeOf: map[shapeKey]uint16{}}
	keys = make([]string, 2*len(exchanges))
	var name, packed []byte
	for i := range exchanges {
		e := &exchanges[i]
		name = append(names.AppendName(name[:0], e.Tag, &e.ID), ledgerSuffix...)
		ledger := string(name)
		keys[i], keys[len(exchanges)+i] = ledger[:len(ledger)-len(ledgerSuffix)], ledger
		packed = binary.LittleEndian.AppendUint16(packed, settingsHeaderSize+b.shapeIndex(e.Def)*shapeSize+1)
		packed = appendNumbers(append(packed, byteOf(e.Resets)), e.Stock, e.Used, e.Ceiling, e.Wanted, e.Term)
	}
	return keys, []string{string(b.appendSettings(nil, when, 0)), string(packed)}
}

// ReadGrants sets each exchange's Grant. It returns a batch of the states that the script left, to learn from.
func ReadGrants(answer Reply, exchanges []Exchange) *Batch {
	b := &Batch{States: make([]KeyState, len(exchanges))}
	for i := range exchanges {
		e, packed := &exchanges[i], answer[replyHeaderSize+i*grantSize:]
		number := func(i int) int64 { return numberAt(packed[2:], i) }
		e.Grant = Grant{
			IsGranted: packed[0] == 1, Ceiling: number(0), Ends: number(1), Share: number(2),
			Spent: algo.State{At: number(3), A: number(7), B: number(8)}, TopUps: number(6),
		}
		b.States[i] = KeyState{
			ID: e.ID, Def: e.Def, Opened: true, Outdated: packed[1] == 1, Refunded: e.Wanted == 0,
			Meter: algo.Meter{State: algo.State{At: number(3), A: number(4), B: number(5)}, Granted: number(6)},
		}
	}
	return b
}
