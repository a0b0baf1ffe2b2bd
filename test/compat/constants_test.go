package compat

import (
	"crypto/ed25519"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/metrics"
)

// constants are what an old pod and a new operator, gateway or runner must agree on, though no
// message's type shows it.
func constants(g *WithT) map[string]any {
	// Ed25519 signs the same claims the same way each time.
	leader, now := control.Identity{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Term: 1}, time.Unix(1e9, 0)
	token, err := leader.Token("uid", now)
	g.Expect(err).NotTo(HaveOccurred())
	instrumentToken, err := leader.InstrumentToken("uid", now)
	g.Expect(err).NotTo(HaveOccurred())
	return map[string]any{
		"tokens":           []string{token, instrumentToken},
		"ports":            []int{control.Port, control.MetricsPort, control.ServingPort},
		"paths":            []string{control.PathStream, control.PathLive, control.PathReady, instrument.PathPrefix},
		"ownRequestHeader": instrument.HeaderOwnRequest,
		"gatewaySecret":    []string{control.GatewaySecret, control.GatewaySecretKey},
		"waitBounds":       control.WaitBounds,
		"outcomes":         []control.Outcome{control.Answered, control.Cancelled, control.Refused, control.Overloaded, control.TimedOut, control.Errored},
		"labels": []string{
			v1alpha1.LabelModel, v1alpha1.LabelModelUID, v1alpha1.LabelReplica, v1alpha1.LabelTraffic, v1alpha1.LabelRole, v1alpha1.LabelPool, v1alpha1.LabelBenchmark,
		},
		"poolNamespaceLabel": v1alpha1.LabelPoolNamespace,
		"fetcherRole":        v1alpha1.RoleFetcher,
		"updateAnnotations":  []string{v1alpha1.AnnotationNamedKeys, v1alpha1.AnnotationRestartRequest, v1alpha1.AnnotationReplaces},
		"metricsToken":       []string{metrics.TokenSecret, metrics.TokenKey},
		"roles":              []string{v1alpha1.RoleModel, v1alpha1.RoleFollower, v1alpha1.RoleGateway, v1alpha1.RoleRunner},
		"annotations":        []string{v1alpha1.AnnotationRevision, v1alpha1.AnnotationSleepRequest, v1alpha1.AnnotationWakeRequest},
	}
}
