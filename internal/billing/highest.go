package billing

import "slices"

// highest keeps the highest of the values that it is given, in a heap with the lowest on top.
type highest struct {
	size int
	heap []uint64
}

func (h *highest) add(value uint64) {
	if len(h.heap) < h.size {
		if h.heap = append(h.heap, value); len(h.heap) == h.size {
			slices.Sort(h.heap) // which makes it a heap
		}
		return
	}
	if value <= h.heap[0] {
		return
	}
	at := 0
	for child := 1; child < len(h.heap); at, child = child, 2*child+1 {
		if child+1 < len(h.heap) && h.heap[child+1] < h.heap[child] {
			child++
		}
		if h.heap[child] >= value {
			break
		}
		h.heap[at] = h.heap[child]
	}
	h.heap[at] = value
}

// nth returns the highest value that is left when the n highest are dropped.
func (h *highest) nth(n int) uint64 {
	if n == h.size-1 {
		return h.heap[0]
	}
	slices.Sort(h.heap)
	return h.heap[len(h.heap)-1-n]
}
