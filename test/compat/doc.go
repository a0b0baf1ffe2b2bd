// Package compat holds today's API, control protocol, chart and metrics to what each release stored and spoke.
//
// Each folder of released/ is one release, and is never edited, except to add to accepted.txt:
//
//	shape.txt     every field of a CRD or a message, chart value, metric and constant, with its constraints
//	objects.yaml  objects of every kind, as the API server returned them
//	control.jsonl messages that crossed the control streams
//	accepted.txt  later changes that only look like breaks, each under a comment that says why
package compat
