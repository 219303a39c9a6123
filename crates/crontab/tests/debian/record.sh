#!/bin/sh
# Records what Debian's cron does with the crontabs here: jobs.observed and days.observed.
# They were made with cron 3.0pl1-162 and faketime 0.9.10. As root:
#
#   apt-get download cron && dpkg -x cron_*.deb /tmp/cron
#   unshare --mount --pid --fork ./record.sh /tmp/cron/usr/sbin/cron
#
# In that namespace cron has an /etc, a spool and a /run of its own, and ends with the script.
set -eu
[ $$ = 1 ] || { echo "run this under unshare" >&2; exit 2; }
cron=$1
cd "$(dirname "$0")"
for folder in /etc /run /var/spool /mnt; do mount -t tmpfs -o mode=755 none $folder; done
mkdir -p /etc/pam.d /etc/cron.d /var/spool/cron/crontabs /mnt/home /mnt/elsewhere /mnt/out
echo 'root::0:0::/mnt/home:/bin/bash' >/etc/passwd
printf '%s required pam_permit.so\n' auth account session >/etc/pam.d/cron

# Lets cron see the turn of the minute at noon on day $1, and waits until its jobs have ended.
noon() {
  rm -f /run/crond.pid /run/fired
  faketime -f "@$1 11:59:56 x20" "$cron" -f -L 0 &
  until [ -e /run/fired ]; do sleep 0.1; done
  sleep "$2"
  kill "$(cat /run/crond.pid)"
  wait
}
install_crontab() {
  { cat "$1"; echo '0 12 * * * touch /run/fired'; } >/var/spool/cron/crontabs/root
  chmod 600 /var/spool/cron/crontabs/root
}

install_crontab jobs.crontab
noon 2027-01-01 5
(cd /mnt/out && LC_ALL=C && for file in *; do printf '%s: [%s]\n' "$file" "$(cat "$file"; echo .)"; done) >jobs.observed

# Each job writes its own day fields. A line of the result is those, and a mark for each day.
rm /mnt/out/*
sed 's|.*|0 12 & echo "&" >>/mnt/out/today|' days.fields >/run/days.crontab
install_crontab /run/days.crontab
for day in $(seq 0 89); do
  : >/mnt/out/today
  noon "$(date -d "2027-01-01 + $day days" +%F)" 1
  mv /mnt/out/today "/mnt/out/$day"
done
while read -r fields; do
  for day in $(seq 0 89); do
    if grep -qxF -e "$fields" "/mnt/out/$day"; then printf x; else printf .; fi
  done
  echo " $fields"
done <days.fields >days.observed
