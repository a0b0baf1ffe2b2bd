package apikey

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// MaxKeys is the most keys that a model may have. Each key costs room in the gateways'
// Secret, series in the metrics, and one comparison in every request.
const MaxKeys = 64

// Set holds the digests of one model's keys. The nil Set is an open model's. The zero Set admits no
// request, and stands for keys that have not been read yet.
type Set struct {
	Salt string `json:"salt,omitempty"`
	// Keys are sorted by name, and no two have the same sum.
	Keys []Key `json:"keys,omitempty"`
	// Faults say why some or all keys are missing. Each is listed once.
	Faults []Fault `json:"faults,omitempty"`
}

// Key is one entry of a Secret.
type Key struct {
	Name string `json:"name"`
	// Sum is the SHA-256 of "SALT:KEY".
	Sum []byte `json:"sum"`
}

// NewSet returns the keys in a Secret's entries. It takes those that are in force first, so that a new entry
// never displaces one, and then the rest by name. That order decides which entries are past MaxKeys, and which
// name a repeated value has. The salt must be unique and have no colon.
func NewSet(salt string, entries map[string][]byte, inForce ...string) (*Set, []Ignored) {
	if len(entries) == 0 {
		return Refusing(salt, NoEntries), nil
	}
	set := &Set{Salt: salt}
	var ignored []Ignored
	for _, name := range ordered(entries, inForce) {
		fault, sameAs := set.add(name, entries[name])
		if fault != "" || sameAs != "" {
			ignored = append(ignored, Ignored{Name: name, Fault: fault, SameAs: sameAs})
		}
		if fault != "" && !slices.Contains(set.Faults, fault) {
			set.Faults = append(set.Faults, fault)
		}
	}
	slices.SortFunc(set.Keys, func(a, b Key) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(set.Faults)
	return set, ignored
}

func ordered(entries map[string][]byte, inForce []string) []string {
	var kept, added []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if slices.Contains(inForce, name) {
			kept = append(kept, name)
		} else {
			added = append(added, name)
		}
	}
	return append(kept, added...)
}

func (s *Set) add(name string, stored []byte) (fault Fault, sameAs string) {
	if len(s.Keys) == MaxKeys {
		return TooMany, ""
	}
	key, fault := parse(stored)
	if fault != "" {
		return fault, ""
	}
	sum := hash(s.Salt, key)
	sameAs, repeated := s.find(sum)
	if !repeated {
		s.Keys = append(s.Keys, Key{Name: name, Sum: sum[:]})
	}
	return "", sameAs
}

// Refusing returns a set that admits no request, because of a fault.
func Refusing(salt string, fault Fault) *Set { return &Set{Salt: salt, Faults: []Fault{fault}} }

// Equal reports whether two sets are the same. Either may be nil.
func (s *Set) Equal(other *Set) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.Salt == other.Salt && slices.Equal(s.Faults, other.Faults) &&
		slices.EqualFunc(s.Keys, other.Keys, func(a, b Key) bool { return a.Name == b.Name && bytes.Equal(a.Sum, b.Sum) })
}

// Match returns the name of the key that a request carries as its bearer token.
func (s *Set) Match(header http.Header) (name string, ok bool) {
	// A client may fill both headers, one of them with a key for some other server.
	for _, key := range [...]string{Bearer(header), strings.TrimSpace(header.Get(headerAnthropic))} {
		if key != "" && !ok {
			name, ok = s.find(hash(s.Salt, key))
		}
	}
	return name, ok
}

// find compares the sum with every key's, in constant time and without stopping at a match.
func (s *Set) find(sum [sha256.Size]byte) (name string, ok bool) {
	found := -1
	for i := range s.Keys {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(s.Keys[i].Sum, sum[:]), i, found)
	}
	if found < 0 {
		return "", false
	}
	return s.Keys[found].Name, true
}

func hash(salt, key string) [sha256.Size]byte { return sha256.Sum256([]byte(salt + ":" + key)) }
