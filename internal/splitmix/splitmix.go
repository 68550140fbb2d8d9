// Package splitmix hashes 64-bit numbers.
package splitmix

// Hash is the finalizer of SplitMix64: a bijection in which each bit of the result
// depends on every bit of x. It decides which flows a rate limit keeps, so it must not change.
func Hash(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
