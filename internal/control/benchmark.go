package control

import "time"

// Assignment has a benchmark's runner measure one pod. It is sent again with each new Token.
type Assignment struct {
	// Index counts a benchmark's assignments from 0, so that none is carried out twice.
	Index   int    `json:"index"`
	Variant string `json:"variant,omitempty"`

	Subject
	// Swap is set for a benchmark with a swap suite.
	Swap *Swap `json:"swap,omitempty"`
}

// Subject is a pod that a runner measures.
type Subject struct {
	PodUID string `json:"podUID"`
	PodIP  string `json:"podIP"`
	// Token opens that pod's instruments.
	Token      string `json:"token"`
	ServedName string `json:"servedName"`
	SleepLevel int    `json:"sleepLevel,omitempty"`

	// Model, Image and Node are for the report.
	Model string `json:"model"`
	Image string `json:"image"`
	Node  string `json:"node"`
}

// Swap says which pod the assigned one takes the GPU from.
type Swap struct {
	Neighbour Subject `json:"neighbour"`
	// Waiter is the name by which an eviction calls the measured model.
	Waiter string `json:"waiter"`
	// MinAwakeTime is the pool's, or 0 if that is unset.
	MinAwakeTime time.Duration `json:"minAwakeTime,omitempty"`
}

// NeighbourUID returns the UID of the neighbour's pod, or "".
func (a *Assignment) NeighbourUID() string {
	if a.Swap == nil {
		return ""
	}
	return a.Swap.Neighbour.PodUID
}
