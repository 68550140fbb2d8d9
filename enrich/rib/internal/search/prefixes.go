package search

import "net/netip"

// PrefixOf returns the prefix of some length that holds a lookup's address.
func (b *Batch) PrefixOf(i, bits int) netip.Prefix { return b.walks[i].Key.Prefix(bits) }

// PrefixID returns that prefix's number in the routers' index, or 0 if it has none.
func (b *Batch) PrefixID(i, bits int) uint32 {
	ref := b.walks[i%Size].Ref
	for ref.Bits() > bits {
		ref = b.trie.Parent(ref)
	}
	if ref.Bits() != bits {
		return 0
	}
	return ref.ID()
}
