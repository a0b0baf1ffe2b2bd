package proxy

import "sync"

// budget shares a number of bytes among accounts. Each may take half of what the others
// leave, so however many flood it, a newcomer finds room.
type budget struct {
	mu       sync.Mutex
	free     int64
	accounts map[string]int64
}

func newBudget(bytes int64) *budget {
	return &budget{free: bytes, accounts: map[string]int64{}}
}

// A charge is one body's part of a budget.
type charge struct {
	account string
	bytes   int64
}

// replace swaps one charge for another, or reports that the new one does not fit.
func (b *budget) replace(old *charge, next charge) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(old.account, -old.bytes)
	fits := next.bytes == 0 || b.accounts[next.account]+next.bytes <= b.free-next.bytes
	if fits {
		*old = next
	}
	b.add(old.account, old.bytes)
	return fits
}

func (b *budget) add(account string, bytes int64) {
	if bytes == 0 {
		return
	}
	b.free -= bytes
	if b.accounts[account] += bytes; b.accounts[account] == 0 {
		delete(b.accounts, account)
	}
}
