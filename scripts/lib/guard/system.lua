-- Disks, volumes, accounts and the running machine.

local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

-- By program: the flags that make it erase a device, or true if it always does.
local ERASERS = {
  mkfs = true,
  mke2fs = true,
  mkswap = true,
  mkntfs = true,
  mkdosfs = true,
  newfs = true,
  blkdiscard = true,
  nwipe = true,
  fdisk = true,
  gdisk = true,
  cfdisk = true,
  sfdisk = true,
  pvcreate = true,
  pvremove = true,
  ddrescue = true,
  wipefs = "-a --all -o --offset",
  sgdisk = "-Z --zap-all -z --zap -o --clear -d --delete -n --new",
  badblocks = "-w",
  mdadm = "--zero-superblock --create -C",
  hdparm = "--security-erase --security-erase-enhanced --trim-sector-ranges",
}
-- By program: the subcommands that destroy stored data.
local DESTROYERS = {
  parted = { "rm", "mklabel", "mktable", "mkpart" },
  cryptsetup = { "luksFormat", "luksErase", "erase", "luksKillSlot" },
  nvme = { "format", "sanitize", "delete%-ns" },
  diskutil = { "erase%a+", "zeroDisk", "randomDisk", "secureErase", "partitionDisk", "reformat", "delete%a+" },
  zfs = { "destroy", "rollback" },
  zpool = { "destroy", "labelclear" },
  btrfs = { "subvolume delete" },
  lvremove = { "lvremove" },
  vgremove = { "vgremove" },
  lvreduce = { "lvreduce" },
  restic = { "forget" },
  borg = { "delete" },
  tmutil = { "delete%a*" },
  virsh = { "undefine", "vol%-delete", "vol%-wipe" },
}
local STOPS_THE_MACHINE = rules.set "shutdown reboot halt poweroff stop-computer restart-computer"
local ERASING_CMDLETS = rules.set "format-volume clear-disk remove-partition"

local function names_a_device(command)
  for _, word in ipairs(command.argv) do
    if word:find("…", 1, true) or path.normalise(word, command.cwd):find("^/dev/") and word ~= command.argv[1] then
      return true
    end
  end
  return false
end

local function only_looks(command)
  return has(command, "--list --dump --no-act")
    or command.name:find("disk$") and has(command, "-l -d -p")
    or command.name == "wipefs" and has(command, "-n")
end

local function judge(command)
  local name = command.name:match("^(mkfs)%.") or command.name:match("^(newfs)_") or command.name
  local eraser = ERASERS[name]
  local erases = eraser and (eraser == true or has(command, eraser)) and not only_looks(command)
  if erases and names_a_device(command) or ERASING_CMDLETS[name] then
    return block(command.name .. " would erase a disk. Work on an image file, or ask the user.")
  elseif DESTROYERS[name] and rules.mentions(rules.phrase(command), DESTROYERS[name]) and not has(command, "-n") then
    return block(command.name .. " would destroy stored data for good. Ask the user to do it.")
  elseif name == "gpg" and has(command, "--delete-secret-keys --delete-secret-key --delete-secret-and-public-key") then
    return block("this deletes a private key. Ask the user to do it.")
  elseif name == "crontab" and has(command, "-r") then
    return block("this deletes every scheduled job. Edit the one entry instead.")
  elseif (name == "userdel" or name == "deluser") and has(command, "-r --remove --remove-home --remove-all-files") then
    return block("this deletes an account with its files. Ask the user to do it.")
  elseif
    STOPS_THE_MACHINE[name] and not has(command, "-c")
    or name == "systemctl" and STOPS_THE_MACHINE[command.operands[1] or ""]
  then
    return ask("this stops the machine, and unsaved work with it. Ask the user to do it.")
  elseif name == "killall5" or name == "kill" and #command.argv > 2 and command.argv[#command.argv] == "-1" then
    return block("this kills every process of the user. Name the process.")
  end
end

return function(command)
  local answer = judge(command)
  return answer and not rules.only_pretends(command) and answer
end
