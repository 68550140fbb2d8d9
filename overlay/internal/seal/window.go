package seal

// windowSize is how many later messages may overtake one. Messages pass each
// other only when a path changes, and a channel sends a refused one again.
const windowSize = 1024

// window remembers which of the latest counters have come.
type window struct {
	top  uint64
	bits [windowSize / 64]uint64 // a ring, by counter
}

func (w *window) bit(counter uint64) (word *uint64, mask uint64) {
	return &w.bits[counter%windowSize/64], 1 << (counter % 64)
}

// admit reports whether a counter is new, and notes it.
func (w *window) admit(counter uint64) bool {
	if counter > w.top {
		for i := range min(counter-w.top, windowSize) {
			word, mask := w.bit(counter - i)
			*word &^= mask
		}
		w.top = counter
	}
	word, mask := w.bit(counter)
	if w.top-counter >= windowSize || *word&mask != 0 {
		return false
	}
	*word |= mask
	return true
}
