# The library for lab jobs. A job starts with:  source "$LAB/lib.sh"
set -Eeuo pipefail
shopt -s inherit_errexit

source "$LAB/lib/checks.sh"
source "$LAB/lib/servers.sh"
source "$LAB/lib/client.sh"
