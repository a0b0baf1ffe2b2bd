package localcluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	// The control plane and the node act as the administrator, so only pods' requests match.
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
    verbs: [create, update, patch, delete, deletecollection]
`
)

// Write is a request by a service account to change something.
type Write struct {
	Time time.Time
	// User has the form system:serviceaccount:NAMESPACE:NAME.
	User string
	// Verb is create, update, patch, delete or deletecollection.
	Verb string
	// Resource is the plural, such as "pods", and Subresource is empty or one such as "status".
	Resource, Subresource string
	Namespace, Name       string
	// Code is the answer's HTTP status.
	Code int
}

// Writes returns every write request that a service account has made, refused ones included, oldest first.
func (c *Cluster) Writes() ([]Write, error) {
	log, err := os.ReadFile(c.auditLog())
	if err != nil {
		return nil, err
	}
	return parseAuditLog(log)
}

func (c *Cluster) auditLog() string { return filepath.Join(c.LogDir, "audit.log") }

func parseAuditLog(log []byte) ([]Write, error) {
	var writes []Write
	// The API server may be halfway through the last line.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		event := auditv1.Event{ObjectRef: &auditv1.ObjectReference{}}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		write := Write{
			Time:        event.RequestReceivedTimestamp.Time,
			User:        event.User.Username,
			Verb:        event.Verb,
			Resource:    event.ObjectRef.Resource,
			Subresource: event.ObjectRef.Subresource,
			Namespace:   event.ObjectRef.Namespace,
			Name:        event.ObjectRef.Name,
		}
		if event.ResponseStatus != nil {
			write.Code = int(event.ResponseStatus.Code)
		}
		writes = append(writes, write)
	}
	return writes, nil
}
