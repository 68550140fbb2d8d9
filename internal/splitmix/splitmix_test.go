package splitmix

import "testing"

func TestHashGivesTheFirstOutputOfSplitMix64(t *testing.T) {
	const firstState, want = 0x9e3779b97f4a7c15, uint64(0xe220a8397b1dcdaf) // for the seed 0
	if got := Hash(firstState); got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
}
