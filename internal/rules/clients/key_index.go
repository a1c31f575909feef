package clients

import "math/bits"

// A keyIndex finds the owner of a key with one fetch from memory, where a map of indexes takes three.
// It is open-addressed, and at most three quarters full.
type keyIndex struct {
	slots []keySlot
	count int
}

type keySlot struct {
	key   digest
	owner span // It is empty in a free slot.
}

// find returns the zero span if no client has the key.
func (x *keyIndex) find(key digest) span {
	if x.count == 0 {
		return span{}
	}
	return x.slot(key).owner
}

// slot returns the key's slot, or the free one where it belongs.
func (x *keyIndex) slot(key digest) *keySlot {
	high, low := bits.Mul64(key.first^key.second, 0x9e3779b97f4a7c15) // This spreads made-up hashes, such as 1, 2, 3.
	for i := high ^ low; ; i++ {
		if s := &x.slots[i&uint64(len(x.slots)-1)]; s.key == key || s.owner.empty() {
			return s
		}
	}
}

// add takes a key that is not there yet.
func (x *keyIndex) add(key digest, owner span) {
	x.count++
	if x.count*4 > len(x.slots)*3 {
		old := x.slots
		x.slots = make([]keySlot, max(2*len(old), 8))
		for _, s := range old {
			if !s.owner.empty() {
				*x.slot(s.key) = s
			}
		}
	}
	*x.slot(key) = keySlot{key, owner}
}
