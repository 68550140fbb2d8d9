package statelog

// ChunkSize is well below a broker's default limit on a record.
const ChunkSize = 512 << 10

// Split cuts data into record values, at least one. Each is the header that the
// caller makes for it, followed by its chunk.
func Split(data []byte, header func(index, count int) []byte) [][]byte {
	values := make([][]byte, max(1, (len(data)+ChunkSize-1)/ChunkSize))
	for i := range values {
		values[i] = append(header(i, len(values)), data[i*ChunkSize:min((i+1)*ChunkSize, len(data))]...)
	}
	return values
}

// Joiner puts one writer's chunks together again.
type Joiner struct {
	Data   []byte
	Chunks int // how many it has taken
}

// Add copies a chunk to the end of Data. It refuses any but the next in order, so
// chunks whose start was trimmed, or that were written twice, never make a whole.
func (j *Joiner) Add(index int, chunk []byte) bool {
	if index != j.Chunks {
		return false
	}
	j.Data, j.Chunks = append(j.Data, chunk...), j.Chunks+1
	return true
}
