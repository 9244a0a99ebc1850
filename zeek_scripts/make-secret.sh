# Writes a new key and certificate to $folder/$name. Zeek and the daemon each admit only a peer that holds them.
# secret.zeek sets folder, name, scripts and groups, and runs this with sh.
set -e
umask 077

# Whoever owns the scripts can already run any code in Zeek. Only root can give a folder away.
owner=$(id -u)
[ "$owner" != 0 ] || owner=$(ls -ndL "$scripts" | awk '{ print $3 }')

# Zeek has the port now, so other folders for it are left from a crash.
for old in "${folder%-*}"-*; do
	[ "$old" = "$folder" ] || rm -rf "$old" 2>/dev/null || true
done

mkdir "$folder" 2>/dev/null && chown "$owner" "$folder"
[ -n "$(find "$folder" -prune -type d -user "$owner")" ]
cd "$folder"

# Other users must not learn the name, so it is in no command's arguments.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650 -subj /CN=zeekml \
	-keyout key -out certificate 2>/dev/null
cat key certificate >"$name"
rm key certificate
chown -R "$owner" .

for group in $groups; do
	if chgrp -R "$group" . 2>/dev/null; then
		chmod -R g+rX .
		break
	fi
done
