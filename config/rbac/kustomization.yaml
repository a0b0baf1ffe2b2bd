resources:
- operator/role.yaml
- gateway/role.yaml
- accounts.yaml
- users.yaml
