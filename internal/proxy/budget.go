package proxy

import "sync"

// An account is those requests that share one part of a budget.
type account struct {
	name string
	// isUpload means that the bodies are still arriving, so their models are not known for sure.
	isUpload bool
	hasKey   bool
}

// A charge is what one request takes from an account.
type charge struct {
	account
	amount int64
	// isStuck means that the request is held or waits for room, so its amount will not be free soon.
	isStuck bool
	// mayGrow means that the body may need more room before it is whole. hasReserve lets it grow into the reserve.
	mayGrow, hasReserve bool
}

// A ledger divides an amount among accounts. An account may take half of what the other accounts leave free,
// so a new account finds room however many others are flooded. Those without a key never take the last quarter.
type ledger struct {
	size, used, keyless int64
	accounts            map[account]int64
}

// share returns how much an account may have.
func (l *ledger) share(of account) int64 {
	own := l.accounts[of]
	half := (l.size - (l.used - own)) / 2
	if of.hasKey {
		return half
	}
	// A keyless account gets two thirds of what other keyless accounts leave of the first three quarters.
	// So it may take half of an empty budget, like any other account.
	return min(half, l.size/2-(l.keyless-own)*2/3)
}

func (l *ledger) fits(c charge) bool {
	return c.amount == 0 || l.accounts[c.account]+c.amount <= l.share(c.account)
}

// needsReserve reports whether a charge is for a growing body, and reaches into the last quarter of its account's share.
func (l *ledger) needsReserve(c charge) bool {
	return c.mayGrow && l.accounts[c.account]+c.amount > l.share(c.account)/4*3
}

func (l *ledger) add(to account, amount int64) {
	if amount == 0 {
		return
	}
	if l.used += amount; !to.hasKey {
		l.keyless += amount
	}
	if l.accounts[to] += amount; l.accounts[to] == 0 {
		delete(l.accounts, to)
	}
}

// A budget has all charges in one ledger, and the stuck ones in a second too.
//
// The last quarter of an account's share is its reserve, which one growing body has at a time.
// Otherwise many could fill the share together, and none would have room to end.
type budget struct {
	mu         sync.Mutex
	all, stuck ledger
	reserved   map[account]bool
}

func newBudget(size int64) *budget {
	return &budget{
		all:      ledger{size: size, accounts: map[account]int64{}},
		stuck:    ledger{size: size, accounts: map[account]int64{}},
		reserved: map[account]bool{},
	}
}

// replace swaps the old charge for the next, and reports whether that fits. If not, the old charge stays,
// and fitsSoon says whether the next would fit once all that is not stuck is free.
func (b *budget) replace(old *charge, next charge) (fits, fitsSoon bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.book(*old, -1)
	next.hasReserve = b.all.needsReserve(next)
	if fits = b.all.fits(next) && (!next.hasReserve || !b.reserved[next.account]); fits {
		*old = next
	} else {
		fitsSoon = b.stuck.fits(next)
		old.isStuck = true
	}
	b.book(*old, +1)
	return fits, fitsSoon
}

// markStuck records that a request is held.
func (b *budget) markStuck(c *charge) {
	if c.isStuck || c.amount == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c.isStuck = true
	b.stuck.add(c.account, c.amount)
}

func (b *budget) release(c *charge) {
	if c.amount > 0 {
		b.replace(c, charge{})
	}
}

func (b *budget) book(c charge, sign int64) {
	if b.all.add(c.account, sign*c.amount); c.isStuck {
		b.stuck.add(c.account, sign*c.amount)
	}
	if c.hasReserve && sign > 0 {
		b.reserved[c.account] = true
	} else if c.hasReserve {
		delete(b.reserved, c.account)
	}
}
