package flow

import "slices"

// byPort holds what each source port of one address said, newest last. Several
// processes may share an address and differ only by port, while other devices
// change port over time. So a port gets its own value, or else the newest.
type byPort[T any] []portValue[T]

type portValue[T any] struct {
	port  uint16
	value T
}

const maxPorts = 32

// find returns the entry that serves a port. The list must not be empty.
func (l byPort[T]) find(port uint16) *portValue[T] {
	for i := range l {
		if l[i].port == port {
			return &l[i]
		}
	}
	return &l[len(l)-1]
}

func (l byPort[T]) get(port uint16) (value T) {
	if len(l) == 0 {
		return value
	}
	return l.find(port).value
}

func (l byPort[T]) without(port uint16) byPort[T] {
	return slices.DeleteFunc(l, func(v portValue[T]) bool { return v.port == port })
}

func (l byPort[T]) with(port uint16, value T) byPort[T] {
	if l = l.without(port); len(l) >= maxPorts {
		l = slices.Delete(l, 0, 1)
	}
	return append(l, portValue[T]{port, value})
}
