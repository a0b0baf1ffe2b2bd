package node

import (
	"fmt"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

// Process returns a container's latest run, which may have ended.
func (n *Node) Process(namespace, podName, containerName string) (*process.Process, error) {
	c, err := n.findContainer(namespace, podName, containerName)
	if err != nil {
		return nil, err
	}
	if latest := c.snapshot().latest; latest != nil && latest.process != nil {
		return latest.process, nil
	}
	return nil, fmt.Errorf("container %q of pod %s/%s has no process", containerName, namespace, podName)
}
