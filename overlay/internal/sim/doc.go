// Package sim holds only tests. They run whole meshes of the overlay's state
// machines on a simulated network, with a seed and no clock.
package sim
